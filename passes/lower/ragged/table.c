// The table of a unit's segments, and finding a slot's segment in it.
#include "passes/lower/ragged/unit.h"

size_t table_bytes(const Ragged *ragged) {
  size_t partial_bytes = tuple_bytes(op_group(ragged->inner, LABEL_INIT));
  return sizeof(int32_t) + sizeof(int64_t) + tuple_bytes(ragged->of_elements.scalars) +
         partial_bytes;
}

Value *unit_load(const Unit *unit, Columns column, Value *position) {
  return load_tuple(unit->kernel, column, position).at[0];
}

void unit_store_if(const Unit *unit, Value *condition, Columns columns, Value *position,
                   Values tuple) {
  Op *guard = if_begin(unit->builder, condition);
  store_tuple(unit->kernel, columns, position, tuple);
  if_end_void(unit->builder, guard);
}

void unit_barrier(const Unit *unit) {
  emit(unit->builder, OP_BARRIER, NO_VALUES);
}

Value *as_slot(const Unit *unit, Value *position) {
  Builder *builder = unit->builder;
  position = emit_immediate(builder, OP_MIN, position, unit->group->ragged->unit_size);
  return emit_cast(builder, emit_immediate(builder, OP_MAX, position, -1), SCALAR_I32);
}

// Empty segments fill the rest of the ends, so that a search needs no bound.
static void write_end(const Unit *unit, Value *is_filled) {
  Builder *builder = unit->builder;
  const Group *group = unit->group;
  Value *end = emit_select(builder, emit_immediate(builder, OP_GT, unit->own_end, 0), unit->own_end,
                           literal_i32(builder, -1));
  Value *is_inner = emit_and(builder, is_filled, emit_binary(builder, OP_LT, end, unit->count));
  end = emit_select(builder, is_inner, end, literal_i32(builder, INT32_MAX));
  Value *spare =
      emit_add(builder, group->filled, emit_sub(builder, kernel_thread(unit->kernel), group->rank));
  store_tuple(unit->kernel, unit->ends, emit_select(builder, is_filled, group->rank, spare),
              VALUES(end));
}

static Edge read_edge(const Unit *unit, Value *edges, int64_t which) {
  Builder *builder = unit->builder;
  Value *address = emit_offset(builder, edges, literal_i32(builder, which), SCALAR_I64);
  Values words = emit_loads(builder, address, SCALAR_I32, 2, false);
  return (Edge){words.at[0], words.at[1]};
}

static void write_edge_if(const Unit *unit, Value *condition, Value *edges, int64_t which) {
  Builder *builder = unit->builder;
  Op *guard = if_begin(builder, condition);
  emit_store(builder, emit_offset(builder, edges, literal_i32(builder, which), SCALAR_I64),
             VALUES(unit->group->rank, unit->own_first));
  if_end_void(builder, guard);
}

// Bases take the origin in, which saves each element a load and an addition.
static Values own_row(const Unit *unit, Value *origin) {
  const Ragged *ragged = unit->group->ragged;
  Arena *arena = unit->kernel->device->arena;
  Values context = ragged->of_elements.scalars;
  Values row = values_copy(arena, values_slice(unit->group->scalars, 0, context.count));
  for (size_t i = 0; i < context.count; i++) {
    if (values_contain(ragged->bases, context.at[i])) {
      row.at[i] = emit_add(unit->builder, row.at[i], origin);
    }
  }
  return ragged->bases.count > 0 ? row : values_concat(arena, row, VALUES(origin));
}

void fill_table(Unit *unit, Value *start) {
  Builder *builder = unit->builder;
  const Group *group = unit->group;
  Value *begin = emit_sub(builder, group->begin, start);
  unit->own_first = as_slot(unit, begin);
  unit->own_end = as_slot(unit, emit_add(builder, begin, group->length));
  Value *is_filled = emit_immediate(builder, OP_GT, group->length, 0);
  Value *first = emit_immediate(builder, OP_MAX, unit->own_first, 0);
  unit->is_present = emit_binary(builder, OP_LT, first, unit->own_end);
  unit->ends = shared_columns(unit->kernel, VALUES(first), 1);
  write_end(unit, is_filled);

  Values row = own_row(unit, emit_unary(builder, OP_NEG, begin));
  unit->rows = shared_columns(unit->kernel, row, 1);
  Value *edges = emit_unary(builder, OP_SHARED, literal_i64(builder, 2 * sizeof(int64_t)));
  Op *guard = if_begin(builder, unit->is_present);
  store_tuple(unit->kernel, unit->rows, group->rank, row);
  Value *precedence = emit_binary(builder, OP_MIN, first, group->rank);
  write_edge_if(unit, emit_immediate(builder, OP_EQ, precedence, 0), edges, 0);
  write_edge_if(unit, emit_binary(builder, OP_EQ, unit->own_end, unit->count), edges, 1);
  if_end_void(builder, guard);
  unit_barrier(unit);
  unit->first = read_edge(unit, edges, 0);
  unit->last = read_edge(unit, edges, 1);
}

Value *search_rank(const Unit *unit, Value *slot, Value *rank, uint32_t count) {
  Builder *builder = unit->builder;
  uint32_t threads = unit->kernel->function->threads;
  for (int64_t step = count / 2; step > 0; step /= 2) {
    Value *probe = emit_immediate(builder, OP_ADD, rank, step - 1);
    if (count < threads) {
      probe = emit_immediate(builder, OP_MIN, probe, threads - 1);
    }
    Value *has_ended = emit_binary(builder, OP_LE, unit_load(unit, unit->ends, probe), slot);
    rank = emit_select(builder, has_ended, emit_immediate(builder, OP_ADD, rank, step), rank);
  }
  return rank;
}

Value *enter_segment(const Unit *unit, Value *rank) {
  const Ragged *ragged = unit->group->ragged;
  Values row = load_tuple(unit->kernel, unit->rows, rank);
  bind_context(unit->group, &ragged->of_elements, row);
  return ragged->bases.count > 0 ? literal_i64(unit->builder, 0) : row.at[row.count - 1];
}

Value *index_at(const Unit *unit, Value *origin, Value *slot) {
  return emit_add(unit->builder, origin, emit_cast(unit->builder, slot, SCALAR_I64));
}

Value *rank_at(const Unit *unit, Value *slot) {
  return emit_cast(unit->builder, unit_load(unit, unit->ranks, slot), SCALAR_I32);
}
