#include "passes/lower/access.h"

#include "ir/walk.h"

static bool is_space_index(const Value *value, const Region *body, size_t rank) {
  return value->kind == VALUE_PARAMETER && value->region == body && value->position < rank;
}

// Fills in the stream's axis and shift, if the index is an index of the space, shifted or not.
static bool match_moving_index(Stream *stream, Value *index, const Region *body, size_t rank) {
  const Op *sum = value_defined_by(index, OP_ADD);
  for (size_t side = 0; sum && side < 2; side++) {
    if (!value_is_inside(sum->operands.at[side], body)) {
      stream->shift = sum->operands.at[side];
      index = sum->operands.at[1 - side];
    }
  }
  stream->axis = index->position;
  return is_space_index(index, body, rank);
}

static void classify_read(Arena *arena, Accesses *accesses, Op *read, size_t rank) {
  const Region *body = read->parent;
  Values indices = op_group(read, LABEL_AT);
  Values leading = values_slice(indices, 0, indices.count - 1);
  Stream stream = {.op = read};
  if (value_is_inside(read->operands.at[0], body) ||
      !match_moving_index(&stream, indices.at[leading.count], body, rank)) {
    return;
  }
  for (size_t i = 0; i < leading.count; i++) {
    if (value_is_inside(leading.at[i], body) && !is_space_index(leading.at[i], body, rank)) {
      return;
    }
  }
  bool leads_with_last = values_contain(leading, body->parameters.at[rank - 1]);
  if (stream.axis == rank - 1 && !leads_with_last) {
    VECTOR_PUSH(arena, &accesses->along, stream);
  } else if (stream.axis != rank - 1 && leads_with_last) {
    VECTOR_PUSH(arena, &accesses->across, stream);
  }
}

static bool is_stream(Streams streams, const Op *op) {
  for (size_t i = 0; i < streams.count; i++) {
    if (streams.at[i].op == op) {
      return true;
    }
  }
  return false;
}

typedef struct {
  Accesses *accesses;
  Values indices;
  Map moving; // Values that are computed from the last index.
} Survey;

static bool uses_any(Values operands, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    if (values_contain(operands, values.at[i])) {
      return true;
    }
  }
  return false;
}

static void survey_region(Survey *survey, const Region *region);

static void survey_op(Survey *survey, Op *op) {
  Accesses *accesses = survey->accesses;
  if (is_stream(accesses->along, op)) {
    accesses->is_flat &= values_equal(op_group(op, LABEL_AT), survey->indices);
    return;
  }
  accesses->is_flat &= !uses_any(op->operands, survey->indices);
  bool moves = false;
  for (size_t i = 0; i < op->operands.count; i++) {
    moves |= set_has(&survey->moving, op->operands.at[i]);
  }
  for (size_t i = 0; i < op->regions.count; i++) {
    survey_region(survey, op->regions.at[i]);
    moves = true;
  }
  for (size_t i = 0; moves && i < op->results.count; i++) {
    set_add(&survey->moving, op->results.at[i]);
  }
  bool overwrites =
      op->code == OP_CONTRIBUTE && !op_operator(accumulator_scope(op->operands.at[0]));
  accesses->is_scattered |= overwrites || (moves && op->code == OP_INDEX);
}

static void survey_region(Survey *survey, const Region *region) {
  FOR_EACH_OP (op, region) {
    survey_op(survey, op);
  }
  survey->accesses->is_flat &= !uses_any(region->yields, survey->indices);
}

Accesses analyse_accesses(Arena *arena, const Region *body, size_t rank) {
  Accesses accesses = {.is_flat = true, .widest_bytes = 1, .weight = region_weight(body)};
  FOR_EACH_OP (op, body) {
    if (op->code == OP_INDEX) {
      classify_read(arena, &accesses, op, rank);
    }
  }
  for (size_t i = 0; i < accesses.along.count; i++) {
    size_t bytes = scalar_bytes(accesses.along.at[i].op->results.at[0]->type.scalar);
    accesses.widest_bytes = bytes > accesses.widest_bytes ? bytes : accesses.widest_bytes;
  }
  Survey survey = {&accesses, values_slice(body->parameters, 0, rank), {.arena = arena}};
  set_add(&survey.moving, survey.indices.at[rank - 1]);
  survey_region(&survey, body);
  return accesses;
}

// A read is made ahead of the checks that guard it, so the host makes sure that none would fail.
static Value *stream_is_in_bounds(Lowering *host, Stream stream, Values sizes, Value *shift) {
  Builder *builder = host->builder;
  Array array = lowered_array(host, stream.op->operands.at[0]);
  Values indices = op_group(stream.op, LABEL_AT);
  size_t last = indices.count - 1;
  Value *room = emit_sub(builder, array.sizes.at[last], shift);
  Value *holds = emit_binary(builder, OP_LE, sizes.at[stream.axis], room);
  holds = emit_and(builder, holds, emit_immediate(builder, OP_GE, shift, 0));
  for (size_t axis = 0; axis < last; axis++) {
    Value *index = indices.at[axis];
    Value *size = array.sizes.at[axis];
    Value *fits = index->region == stream.op->parent
                      ? emit_binary(builder, OP_LE, sizes.at[index->position], size)
                      : emit_in_range(builder, lowered(host, index), size);
    holds = emit_and(builder, holds, fits);
  }
  return holds;
}

Value *stream_is_vectorisable(Lowering *host, Stream stream, Values sizes, bool is_flat,
                              size_t width) {
  Builder *builder = host->builder;
  Array array = lowered_array(host, stream.op->operands.at[0]);
  size_t last = array.strides.count - 1;
  Value *shift = stream.shift ? lowered(host, stream.shift) : literal_i64(builder, 0);
  Value *holds = stream_is_in_bounds(host, stream, sizes, shift);
  holds = emit_and(builder, holds, emit_immediate(builder, OP_EQ, array.strides.at[last], 1));
  for (size_t axis = 0; axis < last; axis++) {
    Value *stride = array.strides.at[axis];
    Value *suits = is_flat ? emit_binary(builder, OP_EQ, stride,
                                         emit_product(builder, values_drop(sizes, axis + 1)))
                           : emit_is_multiple(builder, stride, width);
    holds = emit_and(builder, holds, suits);
  }
  Value *first = emit_offset(builder, array.address, shift, array.scalar);
  Value *bits = emit_bitcast(builder, first, SCALAR_U64);
  return emit_and(builder, holds,
                  emit_is_multiple(builder, bits, width * scalar_bytes(array.scalar)));
}

Values stream_indices(Lowering *device, Stream stream, Values indices) {
  Values read_at = values_copy(device->arena, op_group(stream.op, LABEL_AT));
  size_t last = read_at.count - 1;
  for (size_t axis = 0; axis < last; axis++) {
    Value *index = read_at.at[axis];
    read_at.at[axis] =
        index->region == stream.op->parent ? indices.at[index->position] : lowered(device, index);
  }
  read_at.at[last] = indices.at[stream.axis];
  if (stream.shift) {
    read_at.at[last] = emit_add(device->builder, read_at.at[last], lowered(device, stream.shift));
  }
  return read_at;
}

Values load_stream(Lowering *device, Stream stream, Values indices, size_t width) {
  Array array = lowered_array(device, stream.op->operands.at[0]);
  array.strides = values_copy(device->arena, array.strides);
  array.strides.at[array.strides.count - 1] = literal_i64(device->builder, 1);
  Value *address = element_to_read(device, array, stream_indices(device, stream, indices));
  return emit_loads(device->builder, address, array.scalar, width, true);
}

void lower_body(Lowering *device, const Region *body, Streams streams) {
  FOR_EACH_OP (op, body) {
    if (!is_stream(streams, op)) {
      rewrite_op(&device->rewriter, op);
    }
  }
}
