// Keeps lists of storages short. Each branch or loop of a chain may hand on its operand or make a
// new array, so the last result could be in any of their storages. But a storage has *expired* once
// only an op's results can still see it, and two that the same results see can never again be told
// apart. One of them then stands in for both.
#include "ir/walk.h"
#include "passes/place_copies/placer.h"

enum {
  MAX_RESULTS = 64
};

// A bit for each of an op's results.
typedef uint64_t ResultSet;

static void use_at(Placer *placer, Values values, size_t time) {
  for (size_t i = 0; i < values.count; i++) {
    if (value_is_array(values.at[i])) {
      Facts *facts = facts_of(placer, values.at[i]);
      facts->last_use = time > facts->last_use ? time : facts->last_use;
    }
  }
}

// Returns the time at the region's end. An accumulator's operator may run long after its op.
static size_t time_uses(Placer *placer, const Region *region, size_t time) {
  FOR_EACH_OP (op, region) {
    for (size_t i = 0; i < op->regions.count; i++) {
      time = time_uses(placer, op->regions.at[i], time);
    }
    use_at(placer, op->operands, ++time);
    if (op->code == OP_OPEN && op_operator(op)) {
      use_at(placer, region_free_values(placer->arena, op_operator(op)), SIZE_MAX);
    }
  }
  use_at(placer, region->yields, time + 1);
  return time;
}

void find_last_uses(Placer *placer, const Region *body) {
  time_uses(placer, body, 0);
}

void prolong_storages(Placer *placer, Values arrays) {
  for (size_t i = 0; i < arrays.count; i++) {
    const Facts *array = value_is_array(arrays.at[i]) ? facts_of(placer, arrays.at[i]) : NULL;
    for (size_t k = 0; array && k < array->storages.count; k++) {
      Facts *storage = facts_of(placer, array->storages.at[k]);
      storage->expiry = array->last_use > storage->expiry ? array->last_use : storage->expiry;
    }
  }
}

// One from outside the code that repeats, or a parameter of that, decides whether an array may be
// written, and so is always kept.
static bool has_expired(Placer *placer, const Value *storage, const Op *op) {
  const Region *scope = repeated_region(op->parent);
  return facts_of(placer, storage)->expiry <= placer->clock && storage->region != scope &&
         value_is_inside(storage, scope);
}

static ResultSet results_that_see(Placer *placer, const Value *storage, const Op *op) {
  ResultSet results = 0;
  for (size_t i = 0; i < op->results.count; i++) {
    if (values_contain(facts_of(placer, op->results.at[i])->storages, storage)) {
      results |= UINT64_C(1) << i;
    }
  }
  return results;
}

// Of the expired storages that the same results see, the newest stands in.
static Value *find_stand_in(Placer *placer, Value *storage, Values storages, const Op *op) {
  ResultSet seers = results_that_see(placer, storage, op);
  Value *newest = storage;
  for (size_t i = 0; i < storages.count; i++) {
    Value *other = storages.at[i];
    if (other->id > newest->id && has_expired(placer, other, op) &&
        results_that_see(placer, other, op) == seers) {
      newest = other;
    }
  }
  return newest;
}

static Values needed_storages(Placer *placer, const Value *result, const Op *op) {
  Values storages = facts_of(placer, result)->storages;
  Values needed = NO_VALUES;
  for (size_t i = 0; i < storages.count; i++) {
    Value *storage = storages.at[i];
    Value *stand_in =
        has_expired(placer, storage, op) ? find_stand_in(placer, storage, storages, op) : storage;
    if (stand_in == storage) {
      VECTOR_PUSH(placer->arena, &needed, storage);
    } else {
      facts_of(placer, stand_in)->stands_in = true;
    }
  }
  return needed;
}

void forget_expired_storages(Placer *placer, const Op *op) {
  if ((op->code != OP_IF && !op_is_loop(op)) || op->results.count > MAX_RESULTS) {
    return;
  }
  Values needed[MAX_RESULTS];
  for (size_t i = 0; i < op->results.count; i++) {
    needed[i] = needed_storages(placer, op->results.at[i], op);
  }
  for (size_t i = 0; i < op->results.count; i++) {
    facts_of(placer, op->results.at[i])->storages = needed[i];
  }
}

Values stand_ins_among(Placer *placer, Values storages) {
  Values stand_ins = NO_VALUES;
  for (size_t i = 0; i < storages.count; i++) {
    if (facts_of(placer, storages.at[i])->stands_in) {
      VECTOR_PUSH(placer->arena, &stand_ins, storages.at[i]);
    }
  }
  return stand_ins;
}
