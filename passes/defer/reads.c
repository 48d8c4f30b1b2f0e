// A read that is repeated happens as late as the last use of anything computed from it. Until then
// its array must not be updated, which would take a copy, and must be alive anyway.
#include "passes/defer/reads.h"

#include "ir/analysis/aliases.h"
#include "ir/walk.h"
#include "passes/defer/deferred.h"

// A backward walk. Times are the numbers of ops.
typedef struct {
  Arena *arena;
  const Map *deferred;
  Aliases aliases;
  Map last_uses;
  Map repeatable;
} LateReads;

static size_t last_use(const LateReads *search, const Value *value) {
  const size_t *time = map_get(&search->last_uses, value);
  return time ? *time : 0;
}

static void note_uses(LateReads *search, Values values, size_t time) {
  size_t *kept = ARENA_NEW(search->arena, size_t);
  *kept = time;
  for (size_t i = 0; i < values.count; i++) {
    Value *value = viewed_array(values.at[i]);
    if (time > last_use(search, value)) {
      map_put(&search->last_uses, value, kept);
    }
  }
}

static bool can_be_late(const LateReads *search, const Op *read, size_t time) {
  const Value *array = viewed_array(read->operands.at[0]);
  bool is_alive =
      !array->op || array->op->parent != read->parent || last_use(search, array) >= time;
  return is_alive && time < next_update(&search->aliases, read->operands.at[0], read);
}

static void search_region(LateReads *search, const Region *region, size_t end) {
  note_uses(search, region->yields, end);
  FOR_EACH_OP_REVERSE (op, region) {
    size_t time = op_span(&search->aliases, op).last;
    for (size_t i = 0; directs_kernels(op) && i < op->regions.count; i++) {
      search_region(search, op->regions.at[i], time);
    }
    bool is_deferred = op->results.count == 1 && set_has(search->deferred, op->results.at[0]);
    size_t late = is_deferred ? last_use(search, op->results.at[0]) : 0;
    if (is_deferred && op->code == OP_INDEX && can_be_late(search, op, late)) {
      set_add(&search->repeatable, op);
    }
    bool may_repeat = opcode_is_scalar(op->code) || set_has(&search->repeatable, op);
    note_uses(search, op_free_values(search->arena, op), may_repeat && late > time ? late : time);
  }
}

Map find_repeatable_reads(Arena *arena, const Function *function, const Map *deferred) {
  LateReads search = {
      arena, deferred, aliases_find(arena, function), {.arena = arena}, {.arena = arena}};
  search_region(&search, function->body, NEVER - 1);
  return search.repeatable;
}
