// A team's arrays, and the barriers that order its accesses to them. Each place in the code has its
// own storage. Whatever writes an array is followed by a barrier, and whatever overwrites one is
// also preceded by one.
#include "passes/lower/team.h"

enum {
  COPIED_VECTORS = 4,
};

Value *count_team_elements(Builder *host, Values sizes) {
  Value *count = literal_i64(host, 1);
  for (size_t axis = 0; axis < sizes.count; axis++) {
    Value *size = emit_immediate(host, OP_MAX, sizes.at[axis], 0);
    size = emit_immediate(host, OP_MIN, size, MAX_TEAM_ELEMENTS);
    count = emit_immediate(host, OP_MIN, emit_mul(host, count, size), MAX_TEAM_ELEMENTS);
  }
  return count;
}

Array team_allocate(Team *team, Type type, Values sizes) {
  Kernel *kernel = team->kernel;
  Builder *host = kernel->host->builder;
  Builder *builder = kernel->device->builder;
  Scalar scalar = type.scalar;
  Values host_sizes = NO_VALUES;
  if (!find_on_host(kernel, type.sizes, &host_sizes)) {
    team->obstacle = "it makes an array whose size is known only inside it";
    return array_packed(builder, scalar, team->memory, sizes, literal_i64(builder, 1));
  }
  Value *address =
      emit_offset(builder, team->memory, kernel_import_i32(kernel, team->bytes), SCALAR_U8);
  Value *count = count_team_elements(host, host_sizes);
  team->bytes = emit_add(host, team->bytes, emit_vector_bytes(host, count, scalar));
  team->width = emit_binary(host, OP_MAX, team->width, count);
  return array_packed(builder, scalar, address, kernel_import_all(kernel, host_sizes),
                      literal_i64(builder, 1));
}

void team_barrier(Team *team) {
  Builder *builder = team->kernel->device->builder;
  Opcode code = team->lanes ? OP_WARP_BARRIER : OP_BARRIER;
  if (builder->region->last && builder->region->last->code == code) {
    return;
  }
  if (team->lanes) {
    emit_with(builder, code, NO_VALUES, LABEL_LANES, VALUES(team->lanes));
  } else {
    emit(builder, code, NO_VALUES);
  }
}

Op *leader_begin(Team *team) {
  Lowering *device = team->kernel->device;
  team_barrier(team);
  device->team = NULL;
  return if_begin(device->builder, emit_immediate(device->builder, OP_EQ, team->lane, 0));
}

void leader_end(Team *team, Op *branch) {
  Lowering *device = team->kernel->device;
  if_end_void(device->builder, branch);
  device->team = team;
  team_barrier(team);
}

// A size that is a parameter of the kernel is the host's, which can then supply its reciprocal.
Values team_indices(Team *team, Values sizes, Value *position) {
  Kernel *kernel = team->kernel;
  Space space = {.host_sizes = sizes, .is_narrow = position->type.scalar == SCALAR_I32};
  space.dividers = ARENA_ARRAY(kernel->device->arena, Divider, sizes.count);
  for (size_t axis = 1; axis < sizes.count; axis++) {
    Value *size = sizes.at[axis];
    if (size->kind == VALUE_PARAMETER && size->region == kernel->function->body) {
      space.dividers[axis] = divider_new(kernel, kernel->arguments.at[size->position]);
    } else {
      space.dividers[axis].divisor = emit_immediate(kernel->device->builder, OP_MAX, size, 1);
    }
  }
  return space_indices(kernel->device->builder, space, position);
}

static void copy_vectors(Team *team, Array to, Array from, Value *first, size_t count) {
  Builder *builder = team->kernel->device->builder;
  Values vectors[COPIED_VECTORS];
  Value *target = emit_offset(builder, to.address, first, SCALAR_U8);
  Value *source = emit_offset(builder, from.address, first, SCALAR_U8);
  Value *distance = emit_immediate(builder, OP_MUL, team->size, VECTOR_BYTES);
  for (size_t i = 0; i < count; i++) {
    size_t words = VECTOR_BYTES / sizeof(uint32_t);
    vectors[i] = emit_loads(builder, source, SCALAR_U32, words, from.is_read_only);
    source = emit_offset(builder, source, distance, SCALAR_U8);
  }
  for (size_t i = 0; i < count; i++) {
    emit_store(builder, target, vectors[i]);
    target = emit_offset(builder, target, distance, SCALAR_U8);
  }
}

static void copy_by_vectors(Team *team, Array to, Array from, Value *bytes) {
  Builder *builder = team->kernel->device->builder;
  Value *own = emit_immediate(builder, OP_MUL, team->lane, VECTOR_BYTES);
  Value *distance = emit_immediate(builder, OP_MUL, team->size, VECTOR_BYTES);
  // Only loads from global memory gain by being in flight together.
  if (from.is_read_only) {
    Value *step = emit_immediate(builder, OP_MUL, distance, COPIED_VECTORS);
    Range unrolled = whole_steps_begin(builder, own, own, bytes, step, NO_VALUES);
    copy_vectors(team, to, from, unrolled.counter, COPIED_VECTORS);
    range_end(builder, &unrolled, NO_VALUES);
    own = unrolled.counter;
  }
  Range rest = range_begin(builder, own, bytes, distance, NO_VALUES);
  copy_vectors(team, to, from, rest.counter, 1);
  range_end(builder, &rest, NO_VALUES);
}

static Value *suits_vectors(Builder *builder, Array array) {
  Value *address = emit_bitcast(builder, array.address, SCALAR_U64);
  Value *is_aligned = emit_is_multiple(builder, address, VECTOR_BYTES);
  return emit_and(builder, is_aligned, array_is_dense(builder, array));
}

void team_copy(Team *team, Array to, Array from) {
  Builder *builder = team->kernel->device->builder;
  team_barrier(team);
  Value *count = emit_cast(builder, emit_product(builder, to.sizes), SCALAR_I32);
  Value *bytes = emit_immediate(builder, OP_MUL, count, (int64_t)scalar_bytes(to.scalar));
  Value *suits = emit_is_multiple(builder, bytes, VECTOR_BYTES);
  suits = emit_and(builder, suits, suits_vectors(builder, to));
  Op *choice = if_begin(builder, emit_and(builder, suits, suits_vectors(builder, from)));
  copy_by_vectors(team, to, from, bytes);
  if_else(builder, choice, NO_VALUES);
  Range range = range_begin(builder, team->lane, count, team->size, NO_VALUES);
  copy_element(builder, to, from, team_indices(team, to.sizes, range.counter));
  range_end(builder, &range, NO_VALUES);
  body_end(builder, NO_VALUES);
  team_barrier(team);
}
