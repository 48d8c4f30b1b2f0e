// Chooses a way to run a unit, and joins it to the unit before. Only its first segment can have
// begun earlier, and a look-back brings that the total so far.
#include "passes/lower/ragged/unit.h"

enum {
  // Threads that went through longer segments would often meet in one bank of shared memory.
  LONGEST_SHORT_SEGMENT = 8,
};

static void run_whole_group(const Unit *unit) {
  Builder *builder = unit->builder;
  Value *is_long = emit_immediate(builder, OP_GT, unit->group->length, LONGEST_SHORT_SEGMENT);
  Op *has_long = if_begin(builder, emit_any_lane(builder, is_long, NULL));
  run_by_ranks(unit);
  if_else(builder, has_long, NO_VALUES);
  run_by_owners(unit);
  body_end(builder, NO_VALUES);
}

static void run_part_of_group(Unit *unit) {
  Builder *builder = unit->builder;
  const Op *inner = unit->inner;
  bool is_unordered = inner->code == OP_SEGMAP ||
                      (inner->code == OP_SEGREDUCE && op_has_flag(inner, FLAG_COMMUTATIVE));
  if (!is_unordered) {
    run_by_ranks(unit);
    return;
  }
  Value *others = emit_sub(builder, unit->last.rank, unit->first.rank);
  Op *are_few =
      if_begin(builder, emit_immediate(builder, OP_LT, others, 1 << WALKED_SEGMENTS_LOG2));
  run_by_walking(unit);
  if_else(builder, are_few, NO_VALUES);
  run_by_ranks(unit);
  body_end(builder, NO_VALUES);
}

static Values look_back(const Unit *unit, Value *ticket) {
  Builder *builder = unit->builder;
  Values total =
      load_tuple(unit->kernel, unit->operands, emit_immediate(builder, OP_SUB, unit->count, 1));
  Value *starts = emit_immediate(builder, OP_GE, unit->first.first_slot, 0);
  Value *holds_start = emit_immediate(builder, OP_GE, unit->last.first_slot, 0);
  Op *op = look_back_begin(unit->kernel, total, ticket, starts, holds_start);
  op->attributes.flags |= unit->group->ragged->has_fixed_order ? FLAG_SEQUENTIAL : 0;
  return combiner_finish(unit->group->combiner, op);
}

// The combination of a segment's operands up to a slot.
static Values scanned_at(const Unit *unit, Value *rank, Value *slot) {
  Builder *builder = unit->builder;
  Values within = load_tuple(unit->kernel, unit->operands, slot);
  if (unit->prefix.count == 0) {
    return within;
  }
  Op *is_first = if_begin(builder, emit_binary(builder, OP_EQ, rank, unit->first.rank));
  if_else(builder, is_first, combiner_apply(unit->group->combiner, unit->prefix, within));
  return body_end(builder, within);
}

static Values finish_element(const Unit *unit, Value *slot, Values carried) {
  Arena *arena = unit->kernel->device->arena;
  Value *rank = rank_at(unit, slot);
  Values given = values_repeat(arena, index_at(unit, enter_segment(unit, rank), slot), 1);
  values_append(arena, &given, scanned_at(unit, rank, slot));
  size_t count = unit->operands.count;
  Columns passed = {unit->yields.at + count, unit->yields.count - count, 0};
  values_append(arena, &given, load_tuple(unit->kernel, passed, slot));
  run_element(unit->group, scan_last_region(unit->inner), given);
  return carried;
}

static Values own_total(const Unit *unit) {
  Builder *builder = unit->builder;
  Op *guard = if_begin(builder, unit->is_present);
  Value *last_slot = emit_immediate(builder, OP_SUB, unit->own_end, 1);
  if_else(builder, guard, scanned_at(unit, unit->group->rank, last_slot));
  return body_end(builder, unit->group->combiner.neutral);
}

Values run_unit(const Group *group, Value *number, Value *ticket) {
  Builder *builder = group->builder;
  const Ragged *ragged = group->ragged;
  Unit unit = {.group = group,
               .kernel = group->kernel,
               .builder = builder,
               .inner = ragged->inner,
               .items = ragged->blocking.items};
  unit.warp = emit_immediate(builder, OP_DIV, kernel_thread(unit.kernel), WARP_SIZE);
  unit.lane = emit_immediate(builder, OP_AND, kernel_thread(unit.kernel), WARP_SIZE - 1);
  unit.ranks =
      shared_columns(unit.kernel, VALUES(literal_integer(builder, SCALAR_U8, 0)), unit.items);
  unit.yields = shared_columns(unit.kernel, unit.inner->regions.at[0]->yields, unit.items);
  unit.operands = (Columns){unit.yields.at, group->combiner.neutral.count, 0};
  Value *start = emit_immediate(builder, OP_MUL, number, ragged->unit_size);
  unit.count = as_slot(&unit, emit_sub(builder, group->end, start));
  fill_table(&unit, start);
  if (ticket) {
    run_part_of_group(&unit);
  } else {
    run_whole_group(&unit);
  }
  if (unit.inner->code == OP_SEGMAP) {
    return NO_VALUES;
  }
  unit_barrier(&unit);
  unit.prefix = ticket ? look_back(&unit, ticket) : NO_VALUES;
  if (unit.inner->code == OP_SEGREDUCE) {
    return own_total(&unit);
  }
  visit_all_slots(&unit, finish_element, scan_last_region(unit.inner));
  return NO_VALUES;
}
