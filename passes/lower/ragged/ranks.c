// Runs a unit from a rank for each slot. In general, each thread finds the ranks of its
// neighbouring slots, the body runs on all slots, and the block scans what it yields, starting anew
// with each rank. If all segments are short, the thread of each ranks its slots and combines its
// operands.
#include "passes/lower/ragged/unit.h"

enum {
  BITS_TO_BYTES = 0x00204081,
  EACH_BYTE = 0x01010101,
};

static Values store_element(const Unit *unit, Value *slot, Values carried) {
  Value *index = index_at(unit, enter_segment(unit, rank_at(unit, slot)), slot);
  store_tuple(unit->kernel, unit->yields, slot,
              run_element(unit->group, unit->inner->regions.at[0], VALUES(index)));
  return carried;
}

static Value *first_own_slot(const Unit *unit) {
  return emit_immediate(unit->builder, OP_MUL, kernel_thread(unit->kernel), (int64_t)unit->items);
}

static Op *if_has_slots(const Unit *unit) {
  return if_begin(unit->builder,
                  emit_binary(unit->builder, OP_LT, first_own_slot(unit), unit->count));
}

// A mask of the thread's slots at which a segment follows another, from the rank before them.
static Value *find_starts(const Unit *unit, Value *rank, Value *none) {
  Builder *builder = unit->builder;
  Value *first = first_own_slot(unit);
  Value *bound = emit_immediate(builder, OP_ADD, first, (int64_t)unit->items);
  Range range =
      range_begin(builder, unit_load(unit, unit->ends, rank), bound, NULL, VALUES(rank, none));
  Scalar scalar = none->type.scalar;
  Value *item = emit_cast(builder, emit_sub(builder, range.counter, first), scalar);
  item = emit_immediate(builder, OP_AND, item, 8 * (int64_t)scalar_bytes(scalar) - 1);
  Value *bit = emit_binary(builder, OP_SHL, literal_integer(builder, scalar, 1), item);
  Value *mask = emit_or(builder, range.carried.at[1], bit);
  rank = emit_immediate(builder, OP_ADD, range.carried.at[0], 1);
  return range_end_at(builder, &range, unit_load(unit, unit->ends, rank), VALUES(rank, mask)).at[1];
}

// Up to four ranks at a time: one multiplication moves each of their bits of the mask to a byte of
// its own, and another sums the bytes so far.
static void store_ranks(const Unit *unit, Value *rank, Value *starts) {
  Builder *builder = unit->builder;
  size_t width = unit->items % 4 == 0 ? 4 : 2 - unit->items % 2;
  Value *own = emit_offset(builder, unit->ranks.at[0].address, first_own_slot(unit), SCALAR_U8);
  rank = emit_cast(builder, rank, SCALAR_U32);
  for (int64_t item = 0; item < (int64_t)unit->items; item += (int64_t)width) {
    Value *bits = emit_cast(builder, emit_immediate(builder, OP_SHR, starts, item), SCALAR_U32);
    bits = emit_immediate(builder, OP_AND, bits, (1 << width) - 1);
    Value *steps = emit_immediate(builder, OP_MUL, bits, BITS_TO_BYTES);
    steps = emit_add(builder, emit_immediate(builder, OP_AND, steps, EACH_BYTE), rank);
    Value *ranks = emit_immediate(builder, OP_MUL, steps, EACH_BYTE);
    Value *address = emit_offset(builder, own, literal_i32(builder, item), SCALAR_U8);
    emit_store(builder, address, VALUES(emit_cast(builder, ranks, scalar_unsigned(width))));
    rank = emit_immediate(builder, OP_SHR, ranks, 24);
  }
}

// Gives the thread's mask of starts.
static Value *rank_slots(const Unit *unit) {
  Builder *builder = unit->builder;
  Value *none = literal_integer(builder, unit->items <= 32 ? SCALAR_U32 : SCALAR_U64, 0);
  Op *guard = if_has_slots(unit);
  Value *before = emit_immediate(builder, OP_SUB, first_own_slot(unit), 1);
  Value *rank = search_rank(unit, before, literal_i32(builder, 0), unit->kernel->function->threads);
  Value *starts = find_starts(unit, rank, none);
  store_ranks(unit, rank, starts);
  if_else(builder, guard, VALUES(starts));
  return body_end(builder, VALUES(none)).at[0];
}

// The operator also sees the gap before the first slot, and the rest of the last thread's slots.
static void pad_operands(const Unit *unit) {
  Builder *builder = unit->builder;
  Values neutral = unit->group->combiner.neutral;
  Value *thread = kernel_thread(unit->kernel);
  unit_store_if(unit, emit_binary(builder, OP_LT, thread, unit->first.first_slot), unit->operands,
                thread, neutral);
  int64_t threads = unit->kernel->function->threads;
  for (int64_t done = 0; done + 1 < (int64_t)unit->items; done += threads) {
    Value *beyond = emit_add(builder, unit->count, emit_immediate(builder, OP_ADD, thread, done));
    Value *exists = emit_immediate(builder, OP_LT, beyond, unit->group->ragged->unit_size);
    unit_store_if(unit, exists, unit->operands, beyond, neutral);
  }
}

static Values *load_flagged(const Unit *unit, Value *starts) {
  Builder *builder = unit->builder;
  Values *elements = load_blocked(unit->kernel, unit->operands, unit->items);
  for (size_t item = 0; item < unit->items; item++) {
    Value *bit = emit_immediate(builder, OP_AND, starts, INT64_C(1) << item);
    Value *flag = emit_immediate(builder, OP_NE, bit, 0);
    elements[item] = values_concat(unit->kernel->device->arena, VALUES(flag), elements[item]);
  }
  return elements;
}

// Replaces the thread's operands by their scan from `running` on, and gives the last.
static Values scan_own_slots(const Unit *unit, Combiner combiner, Value *starts, Values running) {
  Values *elements = load_flagged(unit, starts);
  for (size_t item = 0; item < unit->items; item++) {
    running = combiner_apply(combiner, running, elements[item]);
    elements[item] = values_drop(running, 1);
  }
  store_blocked(unit->kernel, unit->operands, unit->items, elements);
  return running;
}

// Of the thread's slots before its first start, only the last can be a segment's total.
static void add_to_first_total(const Unit *unit, Value *starts, Values prefix) {
  Builder *builder = unit->builder;
  Value *bound = emit_immediate(builder, OP_OR, starts, INT64_C(1) << unit->items);
  Value *count = emit_cast(builder, emit_unary(builder, OP_CTZ, bound), SCALAR_I32);
  Op *guard = if_begin(builder, emit_immediate(builder, OP_GT, count, 0));
  Value *end = emit_add(builder, first_own_slot(unit), count);
  Value *slot = emit_immediate(builder, OP_SUB, emit_binary(builder, OP_MIN, end, unit->count), 1);
  Values within = load_tuple(unit->kernel, unit->operands, slot);
  store_tuple(unit->kernel, unit->operands, slot,
              combiner_apply(unit->group->combiner, prefix, within));
  if_end_void(builder, guard);
}

// Replaces the operands by their scan within the unit: for a reduction, only where segments end.
static void scan_operands(const Unit *unit, Value *starts) {
  Builder *builder = unit->builder;
  Arena *arena = unit->kernel->device->arena;
  bool is_scan = unit->inner->code == OP_SEGSCAN;
  Combiner combiner = unit->group->combiner;
  combiner.is_segmented = true;
  combiner.neutral = values_concat(arena, VALUES(literal_bool(builder, false)), combiner.neutral);
  Op *guard = if_has_slots(unit);
  Values own = is_scan ? combiner_fold(combiner, load_flagged(unit, starts), unit->items)
                       : scan_own_slots(unit, combiner, starts, combiner.neutral);
  Value *holds_start = emit_immediate(builder, OP_NE, starts, 0);
  if_else(builder, guard, values_concat(arena, VALUES(holds_start), values_drop(own, 1)));
  own = body_end(builder, combiner.neutral);
  Values prefix = values_slice(combiner_collective(combiner, OP_BLOCK_SCAN, own), 0, own.count);

  guard = if_has_slots(unit);
  if (is_scan) {
    scan_own_slots(unit, combiner, starts, prefix);
  } else {
    add_to_first_total(unit, starts, values_drop(prefix, 1));
  }
  if_end_void(builder, guard);
}

void run_by_ranks(const Unit *unit) {
  Value *starts = rank_slots(unit);
  unit_barrier(unit);
  visit_all_slots(unit, store_element, unit->inner->regions.at[0]);
  if (unit->operands.count > 0) {
    pad_operands(unit);
    unit_barrier(unit);
    scan_operands(unit, starts);
  }
}

static Range own_slots_begin(const Unit *unit, Values inits) {
  return range_begin(unit->builder, unit->own_first, unit->own_end, literal_i32(unit->builder, 1),
                     inits);
}

void run_by_owners(const Unit *unit) {
  Builder *builder = unit->builder;
  Value *rank = emit_cast(builder, unit->group->rank, SCALAR_U8);
  Range slots = own_slots_begin(unit, NO_VALUES);
  store_tuple(unit->kernel, unit->ranks, slots.counter, VALUES(rank));
  range_end(builder, &slots, NO_VALUES);
  unit_barrier(unit);
  visit_all_slots(unit, store_element, unit->inner->regions.at[0]);
  if (unit->operands.count > 0) {
    unit_barrier(unit);
    slots = own_slots_begin(unit, unit->group->combiner.neutral);
    Values operand = load_tuple(unit->kernel, unit->operands, slots.counter);
    Values running = combiner_apply(unit->group->combiner, slots.carried, operand);
    store_tuple(unit->kernel, unit->operands, slots.counter, running);
    range_end(builder, &slots, running);
  }
}
