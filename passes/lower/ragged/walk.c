// Runs a unit that has few segments, where order does not matter. Each warp walks through the
// segments in its share of the slots, and keeps its totals in registers.
#include "passes/lower/ragged/unit.h"

static Values add_element(const Unit *unit, Value *slot, Values total) {
  Value *index = index_at(unit, unit->origin, slot);
  Values element = run_element(unit->group, unit->inner->regions.at[0], VALUES(index));
  return total.count > 0 ? combiner_apply(unit->group->combiner, total, element) : total;
}

// Each step from one piece to the next is to another segment or to another warp.
static Value *piece_number(const Unit *unit, Value *rank, Value *warp) {
  return emit_add(unit->builder, emit_sub(unit->builder, rank, unit->first.rank), warp);
}

static void walk_share(Unit *unit, Columns pieces, int64_t share) {
  Builder *builder = unit->builder;
  Combiner combiner = unit->group->combiner;
  Value *begin = emit_immediate(builder, OP_MUL, unit->warp, share);
  Value *end =
      emit_binary(builder, OP_MIN, emit_immediate(builder, OP_ADD, begin, share), unit->count);
  begin = emit_binary(builder, OP_MAX, begin, unit->first.first_slot);
  Value *rank = search_rank(unit, begin, unit->first.rank, 1 << WALKED_SEGMENTS_LOG2);
  Range range = range_begin(builder, begin, end, NULL, VALUES(rank));
  rank = range.carried.at[0];
  Tour tour = {.visit = add_element,
               .region = unit->inner->regions.at[0],
               .begin = range.counter,
               .first = literal_i32(builder, 0),
               .stride = 1};
  tour.end = emit_binary(builder, OP_MIN, unit_load(unit, unit->ends, rank), end);
  unit->origin = enter_segment(unit, rank);
  Values total = visit_slots(unit, &tour, combiner.neutral);
  if (total.count > 0) {
    total = combiner_reduce_lanes(combiner, total, literal_i32(builder, WARP_SIZE));
    Value *number = piece_number(unit, rank, unit->warp);
    unit_store_if(unit, emit_immediate(builder, OP_EQ, unit->lane, 0), pieces, number, total);
  }
  range_end_at(builder, &range, tour.end, VALUES(emit_immediate(builder, OP_ADD, rank, 1)));
}

// Leaves each segment's total in its last slot, as a scan would.
static void join_pieces(const Unit *unit, Columns pieces, int64_t share) {
  Builder *builder = unit->builder;
  Op *guard = if_begin(builder, unit->is_present);
  Value *last_slot = emit_immediate(builder, OP_SUB, unit->own_end, 1);
  Value *first_warp = emit_immediate(builder, OP_DIV, unit->own_first, share);
  Value *others = emit_sub(builder, emit_immediate(builder, OP_DIV, last_slot, share), first_warp);
  Value *first = piece_number(unit, unit->group->rank, first_warp);
  for_begin(builder, others, load_tuple(unit->kernel, pieces, first));
  Values state = builder->region->parameters;
  Value *next = emit_immediate(builder, OP_ADD, emit_add(builder, first, state.at[0]), 1);
  Values piece = load_tuple(unit->kernel, pieces, next);
  Values total =
      body_end(builder, combiner_apply(unit->group->combiner, values_drop(state, 1), piece));
  store_tuple(unit->kernel, unit->operands, last_slot, total);
  if_end_void(builder, guard);
}

void run_by_walking(Unit *unit) {
  int64_t share = WARP_SIZE * (int64_t)unit->items;
  Columns pieces = shared_columns(unit->kernel, unit->group->combiner.neutral, 1);
  walk_share(unit, pieces, share);
  if (pieces.count > 0) {
    unit_barrier(unit);
    join_pieces(unit, pieces, share);
  }
}
