// Loops over a unit's slots, with neighbouring lanes on neighbouring slots.
#include "passes/lower/ragged/unit.h"

enum {
  // Each lane has this many loads in flight.
  ROUNDS_PER_CHUNK = 4,
  CHUNK_SLOTS = ROUNDS_PER_CHUNK * WARP_SIZE,
  MAX_WEIGHT_FOR_CHUNKS = 100,
};

static Values visit_partly(const Unit *unit, const Tour *tour, Value *base, Values carried) {
  Builder *builder = unit->builder;
  Value *end =
      emit_binary(builder, OP_MIN, emit_immediate(builder, OP_ADD, base, CHUNK_SLOTS), tour->end);
  Value *first = emit_add(builder, base, unit->lane);
  Value *is_early = emit_binary(builder, OP_LT, first, tour->begin);
  first = emit_select(builder, is_early, emit_immediate(builder, OP_ADD, first, WARP_SIZE), first);
  Range range = range_begin(builder, first, end, literal_i32(builder, WARP_SIZE), carried);
  return range_end(builder, &range, tour->visit(unit, range.counter, range.carried));
}

static Values visit_chunk(const Unit *unit, const Tour *tour, Value *base, Values carried) {
  Builder *builder = unit->builder;
  if (region_weight(tour->region) > MAX_WEIGHT_FOR_CHUNKS) {
    return visit_partly(unit, tour, base, carried);
  }
  Value *has_begun = emit_binary(builder, OP_GE, base, tour->begin);
  Value *fits =
      emit_binary(builder, OP_LE, emit_immediate(builder, OP_ADD, base, CHUNK_SLOTS), tour->end);
  Op *is_whole = if_begin(builder, emit_and(builder, has_begun, fits));
  Value *own = emit_add(builder, base, unit->lane);
  Values unrolled = carried;
  for (int64_t round = 0; round < ROUNDS_PER_CHUNK; round++) {
    unrolled = tour->visit(unit, emit_immediate(builder, OP_ADD, own, round * WARP_SIZE), unrolled);
  }
  if_else(builder, is_whole, unrolled);
  return body_end(builder, visit_partly(unit, tour, base, carried));
}

Values visit_slots(const Unit *unit, const Tour *tour, Values carried) {
  Builder *builder = unit->builder;
  Value *base = emit_immediate(builder, OP_AND, tour->begin, -WARP_SIZE);
  base = emit_add(builder, base, emit_immediate(builder, OP_MUL, tour->first, CHUNK_SLOTS));
  Value *step = literal_i32(builder, tour->stride * CHUNK_SLOTS);
  Range range = range_begin(builder, base, tour->end, step, carried);
  return range_end(builder, &range, visit_chunk(unit, tour, range.counter, range.carried));
}

void visit_all_slots(const Unit *unit, Visit visit, const Region *region) {
  int64_t warps = unit->kernel->function->threads / WARP_SIZE;
  Value *begin = emit_immediate(unit->builder, OP_MAX, unit->first.first_slot, 0);
  visit_slots(unit, &(Tour){visit, region, begin, unit->count, unit->warp, warps}, NO_VALUES);
}
