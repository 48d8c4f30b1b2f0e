// Lowers one statement at a time. Ops on scalars alone are the same at both levels, and are left to
// the cloner.
#include "kernels/thread/statements.h"

#include "kernels/thread/accumulate.h"

enum {
  COPIED_AT_ONCE = 8,
  // The most elements of an `array` op that are stored straight into their places.
  MAX_DIRECT_ELEMENTS = 128,
};

void retain_array(Lowering *lowering, Array array) {
  if (lowering->host) {
    emit_unary(lowering->builder, OP_RETAIN, array.buffer);
  }
}

void release_array(Lowering *lowering, Array array) {
  if (lowering->host) {
    emit_unary(lowering->builder, OP_RELEASE, array.buffer);
  }
}

// An array of the region itself hands its own reference on, once.
void retain_yields(Lowering *lowering, const Region *region) {
  Map handed_on = {.arena = lowering->arena};
  for (size_t i = 0; i < region->yields.count; i++) {
    Value *value = region->yields.at[i];
    if (value_is_array(value) && (value_region(value) != region || !set_add(&handed_on, value))) {
      retain_array(lowering, lowered_array(lowering, value));
    }
  }
}

void announce_write(Lowering *lowering, Array array) {
  if (lowering->trial_depth > 0) {
    emit_unary(lowering->builder, OP_OVERWRITE, array.buffer);
  }
}

Pointer element_to_read(const Lowering *lowering, Array array, Values indices) {
  Builder *builder = lowering->builder;
  if (!lowering->is_narrow || !array.is_read_only || indices.count < 2) {
    return array_element(builder, array, indices);
  }
  Value *position = i32(builder, 0);
  for (size_t axis = 0; axis < indices.count; axis++) {
    Value *step =
        mul(builder, i32(builder, indices.at[axis]), i32(builder, array.strides.at[axis]));
    position = add(builder, position, step);
  }
  return advance(builder, array_element(builder, array, NO_VALUES), position);
}

void copy_element(Kernel *k, Array to, Array from, Values indices) {
  Value *element = load(k, array_element(k->builder, from, indices), 0);
  array_store(k->builder, to, indices, element);
}

// Goes along the last axis with several loads in flight, where each would wait for the last store.
static void copy_in_batches(Kernel *k, Array to, Array from, Values indices) {
  Value *length = to.sizes.at[indices.count];
  Value *i = i64(k, 0);
  FOR_FROM (k, i, sub(k, length, COPIED_AT_ONCE - 1), COPIED_AT_ONCE) {
    Values at[COPIED_AT_ONCE];
    Value *elements[COPIED_AT_ONCE];
    for (size_t j = 0; j < COPIED_AT_ONCE; j++) {
      at[j] = values_concat(k->arena, indices, VALUES(add(k, i, j)));
      elements[j] = load(k, array_element(k->builder, from, at[j]), 0);
    }
    for (size_t j = 0; j < COPIED_AT_ONCE; j++) {
      array_store(k->builder, to, at[j], elements[j]);
    }
  }
  FOR_FROM (k, i, length, 1) {
    copy_element(k, to, from, values_concat(k->arena, indices, VALUES(i)));
  }
}

// One loop for each axis after those that `indices` fix.
static void copy_from_axis(Kernel *k, Array to, Array from, Values indices) {
  size_t axis = indices.count;
  if (axis == to.sizes.count) {
    copy_element(k, to, from, indices);
    return;
  }
  // A literal size lets the loop be unrolled.
  bool is_fixed = from.sizes.at[axis]->kind == VALUE_LITERAL;
  if (!is_fixed && axis + 1 == to.sizes.count && k->host->lowering->rows) {
    copy_in_batches(k, to, from, indices);
    return;
  }
  REPEAT (k, i, is_fixed ? from.sizes.at[axis] : to.sizes.at[axis]) {
    copy_from_axis(k, to, from, values_concat(k->arena, indices, VALUES(i)));
  }
}

void thread_copy(Kernel *k, Array to, Array from) {
  copy_from_axis(k, to, from, NO_VALUES);
}

Array copy_array(Lowering *lowering, const Value *like, Array source) {
  Array copy = lowering->executor->allocate(lowering, like, source.sizes);
  lowering->executor->copy(lowering, copy, source);
  return copy;
}

static Array first_operand(Lowering *lowering, const Op *op) {
  Array placed;
  return take_place(lowering, op, &placed) ? placed : lowered_array(lowering, op->operands.at[0]);
}

static Values lowered_group(Lowering *lowering, const Op *op, Label label) {
  return lowered_all(lowering, op_group(op, label));
}

// The result shares the array's storage, and holds a reference of its own.
static void bind_alias(Lowering *lowering, Op *op, Array array) {
  retain_array(lowering, array);
  bind_array(lowering, op->results.at[0], array);
}

static void lower_index(Lowering *lowering, Op *op) {
  Values indices = lowered_group(lowering, op, LABEL_AT);
  Pointer p = element_to_read(lowering, first_operand(lowering, op), indices);
  Value *element =
      lowering->host ? host_read(lowering->host, p).value : load(lowering->builder, p, 0);
  bind_scalar(lowering, op->results.at[0], element);
}

static void lower_update(Lowering *lowering, Op *op) {
  Builder *builder = lowering->builder;
  Array array = first_operand(lowering, op);
  Pointer p = array_element(builder, array, lowered_group(lowering, op, LABEL_AT));
  Value *element = lowered(lowering, op_value(op, LABEL_VALUE));
  announce_write(lowering, array);
  if (lowering->host) {
    host_write(lowering->host, p, as_host(element));
  } else {
    store(builder, p, 0, element);
  }
  bind_alias(lowering, op, array);
}

// The window of a `view`, an `update_view`, a `take` or a `put`, whose lowered shape is given.
static Array windowed(Lowering *lowering, const Op *op, Values shape) {
  Window window = {lowered_group(lowering, op, LABEL_START), shape, op_group(op, LABEL_AXES),
                   lowered_group(lowering, op, LABEL_STEP)};
  const Accumulator *lender = accumulator_of(lowering, op->operands.at[0]);
  Array whole = lender ? lender->destinations[0] : first_operand(lowering, op);
  if (lender) {
    take_place(lowering, op, &whole);
  }
  whole.is_contended = false;
  return array_window(lowering->builder, whole, window);
}

static void lower_take(Lowering *lowering, Op *op) {
  INVARIANT(lowering->arena->trap, !lowering->skips_contributions);
  Value *result = op->results.at[0];
  Array window = windowed(lowering, op, lowered_group(lowering, op, LABEL_SHAPE));
  if (is_lent_in_place(op)) {
    bind_alias(lowering, op, window);
  } else {
    bind_array(lowering, result, copy_array(lowering, result, window));
  }
}

static void lower_put(Lowering *lowering, Op *op) {
  if (!is_lent_in_place(op)) {
    Array source = lowered_array(lowering, op_value(op, LABEL_VALUE));
    Array window = windowed(lowering, op, source.sizes);
    announce_write(lowering, window);
    lowering->executor->copy(lowering, window, source);
  }
}

static void lower_update_view(Lowering *lowering, Op *op) {
  Array source = lowered_array(lowering, op_value(op, LABEL_VALUE));
  announce_write(lowering, first_operand(lowering, op));
  lowering->executor->copy(lowering, windowed(lowering, op, source.sizes), source);
  bind_alias(lowering, op, first_operand(lowering, op));
}

// Only a packed array can take another shape where it is.
static void lower_reshape(Lowering *lowering, Op *op) {
  Builder *builder = lowering->builder;
  Array source = first_operand(lowering, op);
  // The copy must not take a place that is kept for the operand itself.
  const Value like = {.type = op->operands.at[0]->type};
  source = reuse_or_copy(lowering, array_is_packed(builder, source), &like, source);
  Pointer first = array_element(builder, source, NO_VALUES);
  Array result = array_packed(builder, first, lowered_group(lowering, op, LABEL_SHAPE),
                              source.strides.at[source.strides.count - 1]);
  result.buffer = source.buffer;
  bind_array(lowering, op->results.at[0], result);
}

bool suits_table(const Op *op, Values elements) {
  for (size_t i = 0; i < elements.count; i++) {
    if (elements.at[i]->kind != VALUE_LITERAL) {
      return false;
    }
  }
  return !fits_registers(op->results.at[0]->type);
}

void store_each(Builder *builder, Array array, Values elements) {
  for (size_t i = 0; i < elements.count; i++) {
    store(builder, array_element(builder, array, VALUES(i64(builder, i))), 0, elements.at[i]);
  }
}

// Many elements wait on the stack, a piece at a time. That leaves one loop for each piece, where a
// strided store for each element would take LLVM quadratic time.
static void fill_in_pieces(Kernel *k, Array array, Values elements) {
  size_t bytes = MAX_DIRECT_ELEMENTS * scalar_bytes(array.scalar);
  Pointer stack = {UNARY(k, OP_LOCAL, bytes), .scalar = array.scalar};
  for (size_t done = 0; done < elements.count; done += MAX_DIRECT_ELEMENTS) {
    size_t left = elements.count - done;
    size_t count = left < MAX_DIRECT_ELEMENTS ? left : MAX_DIRECT_ELEMENTS;
    Array piece = array_dense(k->builder, stack, VALUES(i64(k, count)));
    store_each(k->builder, piece, values_slice(elements, done, count));
    Array target = array;
    target.address = array_element(k->builder, array, VALUES(i64(k, done))).address;
    thread_copy(k, target, piece);
  }
}

void fill_array_literal(Lowering *lowering, Op *op) {
  Kernel *k = lowering->kernel;
  Values elements = lowered_all(k, op->operands);
  Array array = lowered_array(k, op->results.at[0]);
  if (suits_table(op, elements)) {
    Pointer table = {emit(k->builder, OP_TABLE, elements), .scalar = array.scalar};
    thread_copy(k, array, array_dense(k->builder, table, array.sizes));
  } else if (elements.count <= MAX_DIRECT_ELEMENTS) {
    store_each(k->builder, array, elements);
  } else {
    fill_in_pieces(k, array, elements);
  }
}

static void allocate_result(Lowering *lowering, Op *op, Values sizes) {
  Value *result = op->results.at[0];
  bind_array(lowering, result, lowering->executor->allocate(lowering, result, sizes));
}

// For `copy` and `opaque`.
static void lower_identity(Lowering *lowering, Op *op) {
  Value *result = op->results.at[0];
  Array made;
  if (!value_is_array(result)) {
    bind_scalar(lowering, result, lowered(lowering, op->operands.at[0]));
  } else if (op->code == OP_COPY && take_place(lowering, op, &made)) {
    bind_array(lowering, result, made);
  } else if (op->code == OP_COPY) {
    bind_array(lowering, result, copy_array(lowering, result, first_operand(lowering, op)));
  } else {
    bind_alias(lowering, op, first_operand(lowering, op));
  }
}

// Only the host can read a tuning value, so it passes it to the kernel.
static void lower_tuning_in_kernel(Kernel *k, Op *op) {
  Value *fallback = op->operands.at[0];
  INVARIANT(k->arena->trap, !value_is_inside_op(fallback, k->op));
  Host value = tuning(k->host, op_value(op, LABEL_NAME)->name, lowered(k->host, fallback));
  bind_scalar(k->lowering, op->results.at[0], imported(k, value));
}

bool lower_statement(Lowering *lowering, Op *op) {
  switch (op->code) {
  case OP_IF:
    if (lowering->executor == &THREAD_EXECUTOR) {
      lower_if_in_thread(lowering->kernel, op);
    } else {
      lower_if(lowering, op);
    }
    return true;
  case OP_FOR:
  case OP_WHILE:
    lower_loop(lowering, op);
    return true;
  case OP_INDEX:
    lower_index(lowering, op);
    return true;
  case OP_DIV:
  case OP_REM:
  case OP_FLOOR_DIV:
  case OP_MOD:
    return lowering->kernel && lower_division(lowering->kernel, op);
  case OP_UPDATE:
    lower_update(lowering, op);
    return true;
  case OP_VIEW:
    bind_alias(lowering, op, windowed(lowering, op, lowered_group(lowering, op, LABEL_SHAPE)));
    return true;
  case OP_UPDATE_VIEW:
    lower_update_view(lowering, op);
    return true;
  case OP_RESHAPE:
    lower_reshape(lowering, op);
    return true;
  case OP_ARRAY:
    allocate_result(lowering, op, op->results.at[0]->type.sizes);
    fill_array_literal(lowering, op);
    return true;
  case OP_SCRATCH:
    allocate_result(lowering, op, lowered_group(lowering, op, LABEL_SHAPE));
    return true;
  case OP_COPY:
  case OP_OPAQUE:
    lower_identity(lowering, op);
    return true;
  case OP_OPEN:
    lower_open(lowering, op);
    return true;
  case OP_CONTRIBUTE:
    lower_contribute(lowering->kernel, op);
    return true;
  case OP_TAKE:
    lower_take(lowering, op);
    return true;
  case OP_PUT:
    lower_put(lowering, op);
    return true;
  case OP_CLOSE:
    lower_close(lowering, op);
    return true;
  case OP_TUNING:
    if (lowering->kernel) {
      lower_tuning_in_kernel(lowering->kernel, op);
    }
    return lowering->kernel != NULL;
  default:
    if (op_is_kernel(op)) {
      trap_raise(lowering->arena->trap, STATUS_REJECTED, op->attributes.location,
                 "%s is inside a kernel; run %s before lower", op_name(op),
                 op_is_segop(op) ? "sequentialize" : "expand-sorts");
    }
    return false;
  }
}

static Array allocate_in_thread(Lowering *lowering, const Value *like, Values sizes) {
  return private_allocate(lowering->kernel, like, sizes, lowering->builder->region);
}

static void copy_in_thread(Lowering *lowering, Array to, Array from) {
  thread_copy(lowering->kernel, to, from);
}

static Carry choose_carry_in_thread(Op *loop, const Value *parameter) {
  if (!makes_arrays(loop)) {
    return CARRY_WORDS;
  }
  return fits_registers(parameter->type) ? CARRY_FIXED : CARRY_ALTERNATE;
}

const Executor THREAD_EXECUTOR = {.lower_op = lower_statement,
                                  .allocate = allocate_in_thread,
                                  .copy = copy_in_thread,
                                  .choose_carry = choose_carry_in_thread};
