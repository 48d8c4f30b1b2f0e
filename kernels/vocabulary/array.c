#include "kernels/vocabulary/array.h"

#include "kernels/vocabulary/flow.h"

HostArray host_array_of(Array array) {
  return (HostArray){array.scalar,          as_host(array.buffer),   as_host(array.address),
                     hosts_of(array.sizes), hosts_of(array.strides), array.is_packed};
}

Array plain_array(HostArray array) {
  return (Array){array.scalar,           array.buffer.value,       array.address.value,
                 values_of(array.sizes), values_of(array.strides), .is_packed = array.is_packed};
}

Pointer host_pointer(HostArray array) {
  return (Pointer){array.address.value, .scalar = array.scalar};
}

HostArray host_allocate(HostCode *host, Scalar scalar, Hosts sizes) {
  Values results = emit_typed(host->builder, OP_ALLOCATE, values_of(sizes), scalar)->op->results;
  Pointer first = {results.at[1], .scalar = scalar};
  Array array = array_dense(host->builder, first, values_of(sizes));
  array.buffer = results.at[0];
  return host_array_of(array);
}

void host_release(HostCode *host, HostArray array) {
  emit_unary(host->builder, OP_RELEASE, array.buffer.value);
}

Host host_try_to_allocate(HostCode *host, Host is_wanted, Scalar scalar, Hosts sizes,
                          HostArray *array) {
  Builder *builder = host->builder;
  Value *null = literal_integer(builder, SCALAR_PTR, 0);
  Values outcome = VALUES(boolean(builder, false), null, null);
  IF (host, is_wanted, VAR(outcome)) {
    emit(builder, OP_BEGIN_TRIAL, NO_VALUES);
    region_begin(builder, op_begin(builder, OP_ATTEMPT, outcome));
    HostArray made = host_allocate(host, scalar, sizes);
    outcome =
        body_end(builder, VALUES(boolean(builder, true), made.buffer.value, made.address.value));
    emit(builder, OP_END_TRIAL, NO_VALUES);
  }
  Array dense = array_dense(builder, (Pointer){outcome.at[2], .scalar = scalar}, values_of(sizes));
  dense.buffer = outcome.at[1];
  *array = host_array_of(dense);
  return as_host(outcome.at[0]);
}

HostArrays host_allocate_tuples(HostCode *host, Values like, Host count) {
  HostArrays arrays = {0};
  for (size_t i = 0; i < like.count; i++) {
    VECTOR_PUSH(host->arena, &arrays, host_allocate(host, like.at[i]->type.scalar, HOSTS(count)));
  }
  return arrays;
}

void host_release_tuples(HostCode *host, HostArrays arrays) {
  for (size_t i = 0; i < arrays.count; i++) {
    host_release(host, arrays.at[i]);
  }
}

Array imported_array(Kernel *k, HostArray array) {
  Array copy = {.scalar = array.scalar, .is_packed = array.is_packed};
  copy.address = imported(k, array.address);
  copy.sizes = imported_all(k, array.sizes);
  copy.strides = imported_all(k, array.strides);
  return copy;
}

Pointer imported_pointer(Kernel *k, HostArray array) {
  return (Pointer){imported(k, array.address), .scalar = array.scalar};
}

Pointers imported_pointers(Kernel *k, HostArrays arrays) {
  Pointers pointers = {0};
  for (size_t i = 0; i < arrays.count; i++) {
    VECTOR_PUSH(k->arena, &pointers, imported_pointer(k, arrays.at[i]));
  }
  return pointers;
}

Array array_packed(Builder *builder, Pointer first, Values sizes, Value *step) {
  Arena *arena = &builder->module->arena;
  Values strides = values_repeat(arena, step, sizes.count);
  for (size_t axis = sizes.count; axis-- > 1;) {
    strides.at[axis - 1] = mul(builder, strides.at[axis], sizes.at[axis]);
  }
  return (Array){.scalar = first.scalar,
                 .address = first.address,
                 .sizes = values_copy(arena, sizes),
                 .strides = strides,
                 .is_packed = true,
                 .is_read_only = first.is_read_only};
}

Array array_dense(Builder *builder, Pointer first, Values sizes) {
  return array_packed(builder, first, sizes, i64(builder, 1));
}

// With strides in bytes each axis is one multiply-add, and those of outer axes can leave a loop.
Pointer array_element(Builder *builder, Array array, Values indices) {
  Pointer bytes = {array.address, SCALAR_U8, array.is_read_only};
  for (size_t axis = 0; axis < indices.count; axis++) {
    Value *stride = mul(builder, array.strides.at[axis], scalar_bytes(array.scalar));
    bytes = advance(builder, bytes, mul(builder, indices.at[axis], stride));
  }
  return pointer_as(bytes, array.scalar);
}

Array array_part(Builder *builder, Array array, Values indices) {
  Array part = array;
  part.address = array_element(builder, array, indices).address;
  part.sizes = values_drop(array.sizes, indices.count);
  part.strides = values_drop(array.strides, indices.count);
  return part;
}

void array_store(Builder *builder, Array array, Values indices, Value *value) {
  store(builder, array_element(builder, array, indices), 0, value);
  builder_previous(builder)->attributes.flags |= array.is_contended ? FLAG_CONTENDED : 0;
}

// Whether the window is a run of whole rows, which leaves a packed array packed.
static bool keeps_rows_whole(Array array, Window window) {
  if (window.axes.count > array.sizes.count) {
    return false;
  }
  size_t fixed = array.sizes.count - window.axes.count;
  for (size_t i = 0; i < window.axes.count; i++) {
    if (!value_is_integer(window.axes.at[i], (int64_t)(fixed + i)) ||
        !value_is_integer(window.step.at[i], 1) ||
        (i > 0 && window.shape.at[i] != array.sizes.at[fixed + i])) {
      return false;
    }
  }
  return true;
}

Array array_window(Builder *builder, Array array, Window window) {
  Arena *arena = &builder->module->arena;
  Array view = array;
  view.address = array_element(builder, array, window.start).address;
  view.sizes = values_copy(arena, window.shape);
  view.strides = NO_VALUES;
  view.is_packed = array.is_packed && keeps_rows_whole(array, window);
  for (size_t i = 0; i < window.axes.count; i++) {
    Value *stride = array.strides.at[value_integer(window.axes.at[i])];
    VECTOR_PUSH(arena, &view.strides, mul(builder, stride, window.step.at[i]));
  }
  return view;
}

Value *array_holds(Builder *builder, Array array, Values indices) {
  return emit_all_in_range(builder, indices, array.sizes);
}

Value *array_extent(Builder *builder, Array array) {
  Value *extent = i64(builder, 0);
  for (size_t axis = 0; axis < array.sizes.count; axis++) {
    Value *stride = UNARY(builder, OP_ABS, array.strides.at[axis]);
    extent = add(builder, extent, mul(builder, array.sizes.at[axis], stride));
  }
  return extent;
}

// Whether strides are row-major from this innermost step. An axis of one element may have any.
static Value *strides_follow(Builder *builder, Array array, Value *step) {
  Value *follows = boolean(builder, true);
  for (size_t axis = array.sizes.count; axis-- > 0;) {
    Value *size = array.sizes.at[axis];
    Value *suits = either(builder, eq(builder, array.strides.at[axis], step), le(builder, size, 1));
    follows = both(builder, follows, suits);
    step = mul(builder, step, size);
  }
  return follows;
}

static Value *last_stride(Array array) {
  return array.strides.at[array.strides.count - 1];
}

Value *array_is_packed(Builder *builder, Array array) {
  return array.is_packed ? boolean(builder, true)
                         : strides_follow(builder, array, last_stride(array));
}

Value *array_is_dense(Builder *builder, Array array) {
  bool is_known = array.is_packed && value_is_integer(last_stride(array), 1);
  return is_known ? boolean(builder, true) : strides_follow(builder, array, i64(builder, 1));
}
