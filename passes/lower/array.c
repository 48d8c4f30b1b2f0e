// Address arithmetic on strided arrays, and shorthands for the kernel level's memory ops.
#include "passes/lower/lower.h"

Value *emit_typed(Builder *builder, Opcode code, Values inputs, Scalar scalar) {
  return emit_with(builder, code, inputs, LABEL_TYPE, VALUES(module_type(builder->module, scalar)));
}

Value *emit_is_multiple(Builder *builder, Value *number, size_t power_of_two) {
  Value *rest = emit_immediate(builder, OP_AND, number, (int64_t)power_of_two - 1);
  return emit_immediate(builder, OP_EQ, rest, 0);
}

Value *emit_widened(Builder *builder, Value *number) {
  return emit_cast(builder, emit_cast(builder, number, SCALAR_U32), SCALAR_I64);
}

Value *emit_offset(Builder *builder, Value *pointer, Value *index, Scalar scalar) {
  if (value_is_integer(index, 0)) {
    return pointer;
  }
  return emit_typed(builder, OP_OFFSET, VALUES(pointer, index), scalar);
}

Values emit_loads(Builder *builder, Value *pointer, Scalar scalar, size_t count, bool read_only) {
  Op *load = op_begin(builder, OP_LOAD, VALUES(pointer));
  load->attributes.flags |= read_only ? FLAG_READ_ONLY : 0;
  op_add(builder->module, load, LABEL_TYPE, VALUES(module_type(builder->module, scalar)));
  if (count > 1) {
    op_add(builder->module, load, LABEL_COUNT, VALUES(literal_i64(builder, (int64_t)count)));
  }
  return op_end(builder, load);
}

Value *emit_load(Builder *builder, Value *pointer, Scalar scalar) {
  return emit_loads(builder, pointer, scalar, 1, false).at[0];
}

void emit_store(Builder *builder, Value *pointer, Values values) {
  emit_with(builder, OP_STORE, VALUES(pointer), LABEL_VALUES, values);
}

void array_store(Builder *builder, Array element, Value *value) {
  emit_store(builder, element.address, VALUES(value));
  Op *store = builder->before ? builder->before->previous : builder->region->last;
  store->attributes.flags |= element.is_contended ? FLAG_CONTENDED : 0;
}

Value *emit_vector_bytes(Builder *builder, Value *count, Scalar scalar) {
  Value *bytes = emit_immediate(builder, OP_MUL, count, (int64_t)scalar_bytes(scalar));
  bytes = emit_immediate(builder, OP_ADD, bytes, VECTOR_BYTES - 1);
  return emit_immediate(builder, OP_AND, bytes, -VECTOR_BYTES);
}

// Row-major, with `step` elements between neighbours.
Array array_packed(Builder *builder, Scalar scalar, Value *address, Values sizes, Value *step) {
  Arena *arena = &builder->module->arena;
  Values strides = values_repeat(arena, step, sizes.count);
  for (size_t axis = sizes.count; axis-- > 1;) {
    strides.at[axis - 1] = emit_mul(builder, strides.at[axis], sizes.at[axis]);
  }
  return (Array){.scalar = scalar,
                 .address = address,
                 .sizes = values_copy(arena, sizes),
                 .strides = strides,
                 .is_packed = true};
}

// With strides in bytes each axis is one multiply-add, and those of outer axes can leave a loop.
Value *array_element(Builder *builder, Array array, Values indices) {
  Value *address = array.address;
  int64_t bytes = (int64_t)scalar_bytes(array.scalar);
  for (size_t axis = 0; axis < indices.count; axis++) {
    Value *stride = emit_immediate(builder, OP_MUL, array.strides.at[axis], bytes);
    address = emit_offset(builder, address, emit_mul(builder, indices.at[axis], stride), SCALAR_U8);
  }
  return address;
}

Value *element_to_read(const Lowering *lowering, Array array, Values indices) {
  Builder *builder = lowering->builder;
  if (!lowering->is_narrow || !array.is_read_only || indices.count < 2) {
    return array_element(builder, array, indices);
  }
  Value *position = literal_i32(builder, 0);
  for (size_t axis = 0; axis < indices.count; axis++) {
    Value *index = emit_cast(builder, indices.at[axis], SCALAR_I32);
    Value *stride = emit_cast(builder, array.strides.at[axis], SCALAR_I32);
    position = emit_add(builder, position, emit_mul(builder, index, stride));
  }
  return emit_offset(builder, array.address, position, array.scalar);
}

Value *array_extent(Builder *builder, Array array) {
  Value *extent = literal_i64(builder, 0);
  for (size_t axis = 0; axis < array.sizes.count; axis++) {
    Value *stride = emit_unary(builder, OP_ABS, array.strides.at[axis]);
    extent = emit_add(builder, extent, emit_mul(builder, array.sizes.at[axis], stride));
  }
  return extent;
}

Value *array_holds(Builder *builder, Array array, Values indices) {
  return emit_all_in_range(builder, indices, array.sizes);
}

Array array_part(Builder *builder, Array array, Values indices) {
  Array row = array;
  row.address = array_element(builder, array, indices);
  row.sizes = values_drop(array.sizes, indices.count);
  row.strides = values_drop(array.strides, indices.count);
  return row;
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
  view.address = array_element(builder, array, window.start);
  view.sizes = values_copy(arena, window.shape);
  view.strides = NO_VALUES;
  view.is_packed = array.is_packed && keeps_rows_whole(array, window);
  for (size_t i = 0; i < window.axes.count; i++) {
    Value *stride = array.strides.at[value_integer(window.axes.at[i])];
    VECTOR_PUSH(arena, &view.strides, emit_mul(builder, stride, window.step.at[i]));
  }
  return view;
}

// Whether strides are row-major from this innermost step. An axis of one element may have any.
static Value *strides_follow(Builder *builder, Array array, Value *step) {
  Value *follows = literal_bool(builder, true);
  for (size_t axis = array.sizes.count; axis-- > 0;) {
    Value *matches = emit_binary(builder, OP_EQ, array.strides.at[axis], step);
    Value *is_unit = emit_immediate(builder, OP_LE, array.sizes.at[axis], 1);
    follows = emit_and(builder, follows, emit_or(builder, matches, is_unit));
    step = emit_mul(builder, step, array.sizes.at[axis]);
  }
  return follows;
}

static Value *last_stride(Array array) {
  return array.strides.at[array.strides.count - 1];
}

Value *array_is_packed(Builder *builder, Array array) {
  if (array.is_packed) {
    return literal_bool(builder, true);
  }
  return strides_follow(builder, array, last_stride(array));
}

Value *array_is_dense(Builder *builder, Array array) {
  if (array.is_packed && value_is_integer(last_stride(array), 1)) {
    return literal_bool(builder, true);
  }
  return strides_follow(builder, array, literal_i64(builder, 1));
}

Value *emit_atomic(Builder *builder, Value *address, const char *kind, Value *value) {
  Op *atomic = op_begin(builder, OP_ATOMIC, VALUES(address));
  op_add(builder->module, atomic, LABEL_KIND, VALUES(literal_string(builder, kind)));
  op_add(builder->module, atomic, LABEL_VALUE, VALUES(value));
  return op_end(builder, atomic).at[0];
}
