// Lowers one statement at a time, for the host or for a thread.
#include "passes/lower/team.h"

#include "ir/analysis/queries.h"
#include "ir/guards.h"
#include "ir/walk.h"
#include "passes/lower/ragged/ragged.h"
#include "passes/lower/sort.h"

enum {
  MAX_STAGED_ON_HOST = 1024,
  MAX_STAGED_IN_THREAD = 128,
};

Value *lowered(Lowering *lowering, Value *scalar) {
  return rewritten(&lowering->rewriter, scalar);
}

Values lowered_all(Lowering *lowering, Values scalars) {
  return rewritten_all(&lowering->rewriter, scalars);
}

Array lowered_array(Lowering *lowering, const Value *array) {
  const Array *found = map_get(&lowering->arrays, array);
  INVARIANT(lowering->arena->trap, found != NULL);
  return *found;
}

void bind_array(Lowering *lowering, Value *value, Array array) {
  Array *stored = ARENA_NEW(lowering->arena, Array);
  *stored = array;
  map_put(&lowering->arrays, value, stored);
  for (size_t axis = 0; axis < value_rank(value); axis++) {
    if (value_owns_size(value, axis)) {
      rewrite_bind(&lowering->rewriter, value_size(value, axis), array.sizes.at[axis]);
    }
  }
}

// The result shares the array's storage, and holds a reference of its own.
static void bind_alias(Lowering *lowering, Op *op, Array array) {
  retain_array(lowering, array);
  bind_array(lowering, op->results.at[0], array);
}

static Array allocate(Lowering *lowering, const Value *like, Values sizes) {
  if (lowering->team) {
    return team_allocate(lowering->team, like->type, sizes);
  }
  if (lowering->kernel) {
    return private_allocate(lowering, like, sizes, lowering->builder->region);
  }
  return host_allocate(lowering, like->type.scalar, sizes);
}

void copy_elements(Lowering *lowering, Array to, Array from) {
  if (lowering->team) {
    team_copy(lowering->team, to, from);
  } else if (lowering->kernel) {
    thread_copy(lowering, to, from);
  } else {
    host_copy(lowering, to, from);
  }
}

Array copy_array(Lowering *lowering, const Value *like, Array source) {
  Array copy = allocate(lowering, like, source.sizes);
  copy_elements(lowering, copy, source);
  return copy;
}

static Array first_operand(Lowering *lowering, const Op *op) {
  return lowered_array(lowering, op->operands.at[0]);
}

static Value *addressed_element(Lowering *lowering, const Op *op) {
  Values indices = lowered_all(lowering, op_group(op, LABEL_AT));
  return array_element(lowering->builder, first_operand(lowering, op), indices);
}

static void lower_index(Lowering *lowering, Op *op) {
  Array array = first_operand(lowering, op);
  Value *address = element_to_read(lowering, array, lowered_all(lowering, op_group(op, LABEL_AT)));
  Value *element =
      lowering->kernel
          ? emit_loads(lowering->builder, address, array.scalar, 1, array.is_read_only).at[0]
          : emit_typed(lowering->builder, OP_READ, VALUES(address), array.scalar);
  rewrite_bind(&lowering->rewriter, op->results.at[0], element);
}

static void store_element(Lowering *lowering, Value *address, Value *element) {
  if (lowering->kernel) {
    emit_store(lowering->builder, address, VALUES(element));
  } else {
    emit_with(lowering->builder, OP_WRITE, VALUES(address), LABEL_VALUE, VALUES(element));
  }
}

static void lower_update(Lowering *lowering, Op *op) {
  Value *address = addressed_element(lowering, op);
  announce_write(lowering, first_operand(lowering, op));
  store_element(lowering, address, lowered(lowering, op_value(op, LABEL_VALUE)));
  bind_alias(lowering, op, first_operand(lowering, op));
}

static Array windowed(Lowering *lowering, const Op *op, Values shape) {
  Window window = op_window(op);
  window.start = lowered_all(lowering, window.start);
  window.step = lowered_all(lowering, window.step);
  window.shape = shape;
  return array_window(lowering->builder, first_operand(lowering, op), window);
}

static Values requested_shape(Lowering *lowering, const Op *op) {
  return lowered_all(lowering, op_group(op, LABEL_SHAPE));
}

static void lower_update_view(Lowering *lowering, Op *op) {
  Array source = lowered_array(lowering, op_value(op, LABEL_VALUE));
  announce_write(lowering, first_operand(lowering, op));
  copy_elements(lowering, windowed(lowering, op, source.sizes), source);
  bind_alias(lowering, op, first_operand(lowering, op));
}

static void lower_reshape(Lowering *lowering, Op *op) {
  Builder *builder = lowering->builder;
  Array source = first_operand(lowering, op);
  source = reuse_or_copy(lowering, array_is_packed(builder, source), op->operands.at[0], source);
  Array result = array_packed(builder, source.scalar, source.address, requested_shape(lowering, op),
                              source.strides.at[source.strides.count - 1]);
  result.buffer = source.buffer;
  result.is_read_only = source.is_read_only;
  bind_array(lowering, op->results.at[0], result);
}

static bool are_literals(Values values) {
  for (size_t i = 0; i < values.count; i++) {
    if (values.at[i]->kind != VALUE_LITERAL) {
      return false;
    }
  }
  return true;
}

static void store_each(Lowering *lowering, Array array, Values elements) {
  Builder *builder = lowering->builder;
  for (size_t i = 0; i < elements.count; i++) {
    Value *address = array_element(builder, array, VALUES(literal_i64(builder, (int64_t)i)));
    emit_store(builder, address, values_slice(elements, i, 1));
  }
}

static Array packed_at(Builder *builder, Array like, Value *address) {
  return array_packed(builder, like.scalar, address, like.sizes, literal_i64(builder, 1));
}

static void upload(Builder *builder, Array array, size_t first, size_t count, Value *source) {
  Value *place = array_element(builder, array, VALUES(literal_i64(builder, (int64_t)first)));
  Value *bytes = literal_i64(builder, (int64_t)(count * scalar_bytes(array.scalar)));
  emit(builder, OP_UPLOAD, VALUES(place, source, bytes));
}

// Elements that are computed wait on the stack, a piece at a time. In a kernel that leaves one loop
// for each piece, where a strided store for each element would take LLVM quadratic time.
static void fill_in_pieces(Lowering *lowering, Array array, Values elements) {
  Builder *builder = lowering->builder;
  size_t most = lowering->kernel ? MAX_STAGED_IN_THREAD : MAX_STAGED_ON_HOST;
  most = elements.count < most ? elements.count : most;
  Value *bytes = literal_i64(builder, (int64_t)(most * scalar_bytes(array.scalar)));
  Array stage = packed_at(builder, array, emit_unary(builder, OP_LOCAL, bytes));
  for (size_t done = 0; done < elements.count; done += most) {
    size_t count = elements.count - done < most ? elements.count - done : most;
    store_each(lowering, stage, values_slice(elements, done, count));
    if (lowering->kernel) {
      Array piece = array;
      piece.address = array_element(builder, array, VALUES(literal_i64(builder, (int64_t)done)));
      piece.sizes = stage.sizes =
          values_repeat(lowering->arena, literal_i64(builder, (int64_t)count), 1);
      thread_copy(lowering, piece, stage);
    } else {
      upload(builder, array, done, count, stage.address);
    }
  }
}

static void fill_array_literal(Lowering *lowering, Op *op) {
  Builder *builder = lowering->builder;
  Value *result = op->results.at[0];
  Values elements = lowered_all(lowering, op->operands);
  Array array = lowered_array(lowering, result);
  bool is_table = are_literals(elements) && !fits_registers(result->type);
  Value *table = is_table ? emit(builder, OP_TABLE, elements) : NULL;
  if (lowering->kernel && table) {
    thread_copy(lowering, array, packed_at(builder, array, table));
  } else if (lowering->kernel && elements.count <= MAX_STAGED_IN_THREAD) {
    store_each(lowering, array, elements);
  } else if (table) {
    upload(builder, array, 0, elements.count, table);
  } else {
    fill_in_pieces(lowering, array, elements);
  }
}

// For an op that writes single elements: a team leaves it to its first thread.
static void lower_alone(Lowering *lowering, Op *op, void (*lower)(Lowering *lowering, Op *op)) {
  Team *team = lowering->team;
  if (team && op->code == OP_CONTRIBUTE && needs_scratch(op)) {
    team->obstacle = "it contributes through an operator on arrays";
  }
  Op *leader = team ? leader_begin(team) : NULL;
  lower(lowering, op);
  if (team) {
    leader_end(team, leader);
  }
}

static void lower_array_literal(Lowering *lowering, Op *op) {
  Value *result = op->results.at[0];
  // The cell of a total came with its segreduce.
  if (!lowering->kernel && map_get(&lowering->arrays, result)) {
    return;
  }
  bind_array(lowering, result, allocate(lowering, result, result->type.sizes));
  lower_alone(lowering, op, fill_array_literal);
}

static void lower_copy(Lowering *lowering, Op *op) {
  Builder *builder = lowering->builder;
  Array source = first_operand(lowering, op);
  Value *reusable = literal_bool(builder, false);
  if (op_has_flag(op, FLAG_FOR_UPDATE) && values_contain(lowering->dying, op->operands.at[0])) {
    Value *is_unique = emit_unary(builder, OP_IS_UNIQUE, source.buffer);
    reusable = emit_and(builder, is_unique, array_is_dense(builder, source));
  }
  bind_array(lowering, op->results.at[0],
             reuse_or_copy(lowering, reusable, op->results.at[0], source));
}

static void lower_identity(Lowering *lowering, Op *op) {
  if (!value_is_array(op->results.at[0])) {
    rewrite_bind(&lowering->rewriter, op->results.at[0], lowered(lowering, op->operands.at[0]));
  } else if (op->code == OP_COPY) {
    lower_copy(lowering, op);
  } else {
    bind_alias(lowering, op, first_operand(lowering, op));
  }
}

static void lower_tuning_in_kernel(Lowering *device, Op *op) {
  Lowering *host = device->kernel->host;
  Value *fallback = op->operands.at[0];
  INVARIANT(device->arena->trap, !value_is_inside_op(fallback, device->kernel->op));
  Value *value = emit_with(host->builder, OP_TUNING, VALUES(lowered(host, fallback)), LABEL_NAME,
                           op_group(op, LABEL_NAME));
  rewrite_bind(&device->rewriter, op->results.at[0], kernel_import(device->kernel, value));
}

static void lower_segop(Lowering *lowering, Op *op) {
  if (lowering->team) {
    lower_segop_in_team(lowering->team, op);
    return;
  }
  if (lowering->kernel) {
    trap_raise(lowering->arena->trap, STATUS_REJECTED, op->attributes.location,
               "%s is inside a kernel; run sequentialize before lower", op_name(op));
  }
  if (op->code == OP_SEGMAP && ragged_op_of(op)) {
    lower_ragged(lowering, op);
  } else if (op_is_team(op)) {
    lower_team(lowering, op);
  } else if (op->code == OP_SEGMAP) {
    lower_segmap(lowering, op);
  } else if (op->code == OP_SEGREDUCE) {
    lower_segreduce(lowering, op);
  } else {
    lower_segscan(lowering, op);
  }
}

static bool may_divide_by_zero(const Op *op) {
  return op_has_trait(op, TRAIT_DIVIDES) && !op_is_speculatable(op);
}

// The host runs ahead of a kernel's checks, and must live to report them.
static void divide_without_trapping(Lowering *host, Op *op) {
  Builder *builder = host->builder;
  Value *divisor = lowered(host, op->operands.at[1]);
  Value *one = literal_integer(builder, divisor->type.scalar, 1);
  divisor = emit_select(builder, emit_immediate(builder, OP_EQ, divisor, 0), one, divisor);
  rewrite_bind(&host->rewriter, op->results.at[0],
               emit_binary(builder, op->code, lowered(host, op->operands.at[0]), divisor));
}

// Ops on scalars alone are the same at both levels, and are left to the cloner.
static bool lower_op(Rewriter *rewriter, Op *op) {
  Lowering *lowering = rewriter->state;
  lowering->builder->attributes.flags &= ~(unsigned)FLAG_UNCHECKED;
  if (!lowering->kernel && host_runs_in_one_thread(op)) {
    lower_in_one_thread(lowering, op);
    return true;
  }
  if (!lowering->kernel && may_divide_by_zero(op)) {
    divide_without_trapping(lowering, op);
    return true;
  }
  switch (op->code) {
  case OP_IF:
    lower_if(lowering, op);
    return true;
  case OP_FOR:
  case OP_WHILE:
    lower_loop(lowering, op);
    return true;
  case OP_INDEX:
    lower_index(lowering, op);
    return true;
  case OP_UPDATE:
    lower_alone(lowering, op, lower_update);
    return true;
  case OP_VIEW:
    bind_alias(lowering, op, windowed(lowering, op, requested_shape(lowering, op)));
    return true;
  case OP_UPDATE_VIEW:
    lower_update_view(lowering, op);
    return true;
  case OP_RESHAPE:
    lower_reshape(lowering, op);
    return true;
  case OP_ARRAY:
    lower_array_literal(lowering, op);
    return true;
  case OP_SCRATCH:
    bind_array(lowering, op->results.at[0],
               allocate(lowering, op->results.at[0], requested_shape(lowering, op)));
    return true;
  case OP_COPY:
  case OP_OPAQUE:
    lower_identity(lowering, op);
    return true;
  case OP_OPEN:
    lower_open(lowering, op);
    return true;
  case OP_CONTRIBUTE:
    lower_alone(lowering, op, lower_contribute);
    return true;
  case OP_CLOSE:
    lower_close(lowering, op);
    return true;
  case OP_SEGMAP:
  case OP_SEGREDUCE:
  case OP_SEGSCAN:
    lower_segop(lowering, op);
    return true;
  case OP_SORT:
  case OP_TOPK:
    lower_ordering(lowering, op);
    return true;
  case OP_CALL:
    // The callee is scalar code, which neither polls nor divides with care.
    if (!lowering->kernel && op_may_overrun(op)) {
      emit_unary(lowering->builder, OP_POLL, literal_i64(lowering->builder, 1));
    }
    return false;
  case OP_TUNING:
    if (lowering->kernel) {
      lower_tuning_in_kernel(lowering, op);
    }
    return lowering->kernel != NULL;
  default:
    return false;
  }
}

Lowering *lowering_new(Pass *pass, Builder builder) {
  Arena *arena = pass->scratch;
  Lowering *lowering = ARENA_NEW(arena, Lowering);
  *lowering = (Lowering){.pass = pass,
                         .arena = arena,
                         .builder = ARENA_NEW(arena, Builder),
                         .arrays.arena = arena,
                         .accumulators.arena = arena};
  *lowering->builder = builder;
  lowering->rewriter = rewriter_new(lowering->builder, arena, lower_op, lowering);
  return lowering;
}

void lower_ops(Lowering *lowering, const Region *region) {
  if (lowering->kernel) {
    rewrite_ops(&lowering->rewriter, region);
  } else {
    lower_host_ops(lowering, region);
  }
}

// Beside its checks, a region can run out of heap.
bool region_can_fail_or_exhaust(const Region *region) {
  return region_needs_scratch(region) || region_can_fail(region);
}

Values apply_operator(Lowering *lowering, const Region *operator, Values leading, Values left,
                      Values right) {
  Op *attempt = region_can_fail_or_exhaust(operator) ? attempt_begin(lowering, left) : NULL;
  Values operands = values_concat(lowering->arena, left, right);
  Values arguments = values_concat(lowering->arena, leading, operands);
  Values results = inline_region(&lowering->rewriter, operator, arguments);
  return attempt ? attempt_end(lowering, attempt, results) : results;
}
