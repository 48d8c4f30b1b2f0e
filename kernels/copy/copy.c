// Copies one strided array to another. Between dense arrays that is left to the driver, and tiles.c
// transposes. Otherwise a thread takes one element, or one vector if the rows of both arrays are
// contiguous and aligned:
//
//   position = blockIdx.x * THREADS + threadIdx.x;
//   if (position < count) {
//     indices = the point of the shape at that position;
//     to[indices . to_strides] = from[indices . from_strides];
//   }
//
// The elements are only bits here, and every size and stride is a parameter, so one kernel serves
// all copies of a rank and a width.
#include "kernels/copy/copy.h"

#include "kernels/copy/tiles.h"
#include "kernels/vocabulary/vocabulary.h"

// The count, each array's address and strides, and for each axis but the first its size, multiplier
// and shift.
static Values copy_arguments(HostCode *host, Host count, HostArray to, HostArray from) {
  Values arguments = NO_VALUES;
  values_append(host->arena, &arguments, VALUES(count.value, to.address.value));
  values_append(host->arena, &arguments, values_of(to.strides));
  values_append(host->arena, &arguments, VALUES(from.address.value));
  values_append(host->arena, &arguments, values_of(from.strides));
  for (size_t axis = 1; axis < to.sizes.count; axis++) {
    Host reciprocal = UNARY(host, OP_RECIPROCAL, to.sizes.at[axis]);
    values_append(host->arena, &arguments, VALUES(to.sizes.at[axis].value));
    values_append(host->arena, &arguments, reciprocal.value->op->results);
  }
  return arguments;
}

static Array take_array(Values *parameters, Scalar scalar, size_t rank) {
  Value *address = values_take(parameters, 1).at[0];
  return (Array){.scalar = scalar, .address = address, .strides = values_take(parameters, rank)};
}

static void write_copy_kernel(Kernel *k, Values arguments, Scalar bits, size_t rank, size_t width) {
  for (size_t i = 0; i < arguments.count; i++) {
    function_add_parameter(k->builder, k->function, arguments.at[i]->type);
  }
  Values parameters = k->function->body->parameters;
  Value *count = values_take(&parameters, 1).at[0];
  Array to = take_array(&parameters, bits, rank);
  Array from = take_array(&parameters, bits, rank);

  Value *position = global_thread_id(k);
  IF (k, lt(k, position, count)) {
    Values indices = values_repeat(k->arena, position, rank);
    for (size_t axis = rank; axis-- > 1;) {
      Value **by = &parameters.at[3 * (axis - 1)];
      Division division = divide_by_reciprocal(k, indices.at[axis], (Divisor){by[0], by[1], by[2]});
      indices.at[axis - 1] = division.quotient;
      indices.at[axis] = division.remainder;
    }
    Values elements = load_vector(k, array_element(k->builder, from, indices), 0, width);
    store_vector(k, array_element(k->builder, to, indices), 0, elements);
  }
  kernel_end(k);
}

// A thread takes `width` neighbours.
static void launch_copy(HostCode *host, HostArray to, HostArray from, size_t width) {
  Module *module = host->builder->module;
  size_t bytes = scalar_bytes(to.scalar);
  Host count = product(host, to.sizes);
  Kernel launch = {.host = host,
                   .arguments = copy_arguments(host, count, to, from),
                   .blocks = divide_up(host, count, DEFAULT_BLOCK_SIZE),
                   .shared_bytes = i64(host, 0)};
  const char *name = arena_format(host->arena, COPY_KERNEL_PREFIX "%zud_b%zux%zu", to.sizes.count,
                                  8 * bytes, width);
  // Finds the kernel if it has been written before, but not its shared form, which has another
  // name and takes its parameters in another order. The user may have a function of this name.
  while ((launch.function = module_find_function(module, name)) && launch.function->threads == 0) {
    name = arena_format(host->arena, "%s_", name);
  }
  if (!launch.function) {
    Kernel *k = kernel_new(host, name, NOWHERE, DEFAULT_BLOCK_SIZE, launch.blocks);
    write_copy_kernel(k, launch.arguments, scalar_unsigned(bytes), to.sizes.count, width);
    launch.function = k->function;
  }
  emit_launch(&launch);
}

static Host has_aligned_rows(HostCode *host, HostArray array, size_t width) {
  Host holds = both(host, is_aligned(host, array.address, VECTOR_BYTES),
                    eq(host, hosts_last(array.strides), 1));
  holds = both(host, holds, is_multiple(host, hosts_last(array.sizes), width));
  for (size_t axis = 0; axis + 1 < array.sizes.count; axis++) {
    holds = both(host, holds, is_multiple(host, array.strides.at[axis], width));
  }
  return holds;
}

// The first of every `width` elements of each row.
static HostArray vector_starts(HostCode *host, HostArray array, size_t width) {
  size_t last = array.sizes.count - 1;
  array.sizes = hosts_copy(host->arena, array.sizes);
  array.strides = hosts_copy(host->arena, array.strides);
  array.sizes.at[last] = divide(host, array.sizes.at[last], width);
  array.strides.at[last] = i64(host, width);
  return array;
}

static Host is_dense(HostCode *host, HostArray array) {
  return as_host(array_is_dense(host->builder, plain_array(array)));
}

void host_copy(HostCode *host, HostArray to, HostArray from) {
  size_t width = VECTOR_BYTES / scalar_bytes(to.scalar);
  IF (host, both(host, is_dense(host, to), is_dense(host, from))) {
    Host bytes = mul(host, product(host, to.sizes), scalar_bytes(to.scalar));
    emit(host->builder, OP_COPY_BYTES, values_of(HOSTS(to.address, from.address, bytes)));
  } else if (to.sizes.count == 1) {
    // With one axis, arrays whose rows suit vectors are dense.
    launch_copy(host, to, from, 1);
  } else IF (host,
             both(host, has_aligned_rows(host, to, width), has_aligned_rows(host, from, width))) {
    HostArray starts = vector_starts(host, to, width);
    launch_copy(host, starts, vector_starts(host, from, width), width);
  } else {
    MatrixCopy matrices = as_matrix_copy(host, to, from);
    IF (host, matrices.suits_tiles) {
      copy_by_tiles(host, matrices.to, matrices.from);
    } else {
      launch_copy(host, to, from, 1);
    }
  }
}

void host_transpose(HostCode *host, Pointer to, Pointer from, Host rows, Host columns) {
  Host one = i64(host, 1);
  Hosts sizes = HOSTS(one, columns, rows);
  copy_by_tiles(
      host,
      (HostArray){to.scalar, {0}, as_host(to.address), sizes, .strides = HOSTS(one, rows, one)},
      (HostArray){
          to.scalar, {0}, as_host(from.address), sizes, .strides = HOSTS(one, one, columns)});
}
