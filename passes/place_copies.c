// Arrays are values, but the lowering updates them in place. This pass makes that safe: it inserts
// a copy wherever an array is updated while something can still see its old contents.
//
//   ys = update(xs; at: 0; value: 1)      own = #[for_update] copy(xs)
//   yield xs, ys                          ys = update(own; at: 0; value: 1)
//                                         yield xs, ys
//
// A forward walk finds each array's *storages*: the values whose memory it may share. An update
// *consumes* its array's storages, and its result is a new one. A loop *owns* a parameter that
// its body consumes, and then consumes the initial value and what the body yields for it. So a copy
// goes before a loop instead of inside it. A backward walk then knows what is live at each of them.
#include "ir/builder.h"
#include "ir/walk.h"
#include "passes/common/positions.h"
#include "passes/passes.h"

enum {
  // An array that comes through more branches than this is copied in the last one that is seen.
  MAX_BRANCHES_FOLLOWED = 64,
  MAX_RESULTS = 64, // As many as a ResultSet has bits.
};

// What is known of an array. Times count the ops that have ended, in program order.
typedef struct {
  Values storages;
  bool overlaps; // Two of its elements may be one place in memory.
  size_t last_use;
  bool has_arms_examined; // For a branch's result: copy_in_read_only_arm has seen it.
  bool is_live;

  // The rest is for an array that is a storage.
  Values aliases;      // The arrays that may share it.
  Values live_aliases; // Those that are live, and some that were.
  size_t expiry;       // The last use of any alias that has been traced.
  bool is_consumed;
  bool stands_in; // It also stands for other storages, which have expired.
} ArrayFacts;

typedef struct {
  Pass *pass;
  Arena *arena;
  Map facts;
  size_t clock;     // The forward walk's time.
  Values made_live; // In order, so that a branch can undo its own.
} CopyPlacer;

static ArrayFacts *facts_of(CopyPlacer *placer, const Value *array) {
  ArrayFacts *facts = map_get(&placer->facts, array);
  if (!facts) {
    facts = ARENA_NEW(placer->arena, ArrayFacts);
    map_put(&placer->facts, array, facts);
  }
  return facts;
}

static void add_storage(CopyPlacer *placer, Value *array, Value *storage) {
  ArrayFacts *facts = facts_of(placer, array);
  if (!values_contain(facts->storages, storage)) {
    VECTOR_PUSH(placer->arena, &facts->storages, storage);
    VECTOR_PUSH(placer->arena, &facts_of(placer, storage)->aliases, array);
    if (facts->is_live) {
      VECTOR_PUSH(placer->arena, &facts_of(placer, storage)->live_aliases, array);
    }
  }
}

static void share_storages(CopyPlacer *placer, Value *array, const Value *source) {
  const ArrayFacts *facts = facts_of(placer, source);
  facts_of(placer, array)->overlaps |= facts->overlaps;
  for (size_t i = 0; i < facts->storages.count; i++) {
    add_storage(placer, array, facts->storages.at[i]);
  }
}

static void give_own_storage(CopyPlacer *placer, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    if (value_is_array(values.at[i])) {
      add_storage(placer, values.at[i], values.at[i]);
    }
  }
}

static bool is_loop_body(const Region *region) {
  return region->parent && op_is_loop(region->parent) && loop_body(region->parent) == region;
}

// The innermost region around this one that may run more than once, or the function's body.
static const Region *repeated_region(const Region *region) {
  while (region->parent && !op_has_trait(region->parent, TRAIT_REPEATS)) {
    region = region->parent->parent;
  }
  return region;
}

// Why code in this region cannot write to the array, whatever is live; null if it can.
static const char *why_read_only(CopyPlacer *placer, const Value *array, const Region *region) {
  const ArrayFacts *facts = facts_of(placer, array);
  const Region *scope = repeated_region(region);
  if (facts->overlaps) {
    return "its elements may share memory";
  }
  for (size_t i = 0; i < facts->storages.count; i++) {
    const Value *storage = facts->storages.at[i];
    const Op *parent = storage->region ? storage->region->parent : NULL;
    if (!value_is_inside(storage, scope)) {
      return "it comes from outside the code that repeats here";
    }
    if (storage->region && !parent) {
      return "it is an argument (unless the caller donates it)";
    }
    if (storage->region && !is_loop_body(storage->region)) {
      return "it is a parameter of this region";
    }
  }
  return NULL;
}

static Value *insert_copy(CopyPlacer *placer, Builder *builder, Value *array, const char *reason) {
  pass_remark(placer->pass, REMARK_MISSED, builder->attributes.location,
              "%s is copied for an update, since %s", array->name ? array->name : "an array",
              reason);
  builder->attributes.flags = FLAG_FOR_UPDATE;
  Value *copy = emit_unary(builder, OP_COPY, array);
  give_own_storage(placer, VALUES(copy));
  return copy;
}

static Builder builder_at_yield(CopyPlacer *placer, Region *region) {
  Builder builder = builder_at_end(placer->pass->module, region);
  builder.attributes.location = region->parent->attributes.location;
  return builder;
}

// Expiry keeps lists of storages short. Each branch or loop of a chain may hand on its operand or
// make a new array, so the last result could be in any of their storages. But a storage has
// *expired* once only an op's results can still see it, and two that the same results see can never
// again be told apart. One of them then stands in for both.

// A bit for each of an op's results.
typedef uint64_t ResultSet;

static void use_at(CopyPlacer *placer, Values values, size_t time) {
  for (size_t i = 0; i < values.count; i++) {
    if (value_is_array(values.at[i])) {
      ArrayFacts *facts = facts_of(placer, values.at[i]);
      facts->last_use = time > facts->last_use ? time : facts->last_use;
    }
  }
}

// Finds each array's last use, and returns the time at the region's end. What an accumulator's
// operator reads never expires, since the operator may run long after its op.
static size_t time_uses(CopyPlacer *placer, const Region *region, size_t time) {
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

// Keeps the arrays' storages from expiring before the arrays' last uses.
static void prolong_storages(CopyPlacer *placer, Values arrays) {
  for (size_t i = 0; i < arrays.count; i++) {
    const ArrayFacts *array = value_is_array(arrays.at[i]) ? facts_of(placer, arrays.at[i]) : NULL;
    for (size_t k = 0; array && k < array->storages.count; k++) {
      ArrayFacts *storage = facts_of(placer, array->storages.at[k]);
      storage->expiry = array->last_use > storage->expiry ? array->last_use : storage->expiry;
    }
  }
}

// A storage from outside the code that repeats here, or a parameter of that code, decides whether
// an array may be written, and so never expires.
static bool has_expired(CopyPlacer *placer, const Value *storage, const Op *op) {
  const Region *scope = repeated_region(op->parent);
  return facts_of(placer, storage)->expiry <= placer->clock && storage->region != scope &&
         value_is_inside(storage, scope);
}

static ResultSet results_that_see(CopyPlacer *placer, const Value *storage, const Op *op) {
  ResultSet results = 0;
  for (size_t i = 0; i < op->results.count; i++) {
    if (values_contain(facts_of(placer, op->results.at[i])->storages, storage)) {
      results |= UINT64_C(1) << i;
    }
  }
  return results;
}

// Of the expired storages that the same results see, the newest stands in.
static Value *find_stand_in(CopyPlacer *placer, Value *storage, Values storages, const Op *op) {
  ResultSet results = results_that_see(placer, storage, op);
  Value *newest = storage;
  for (size_t i = 0; i < storages.count; i++) {
    Value *other = storages.at[i];
    if (other->id > newest->id && has_expired(placer, other, op) &&
        results_that_see(placer, other, op) == results) {
      newest = other;
    }
  }
  return newest;
}

static Values needed_storages(CopyPlacer *placer, const Value *result, const Op *op) {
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

// For an op that has just ended, before its results prolong anything.
static void forget_expired_storages(CopyPlacer *placer, const Op *op) {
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

static Values stand_ins_among(CopyPlacer *placer, Values storages) {
  Values stand_ins = NO_VALUES;
  for (size_t i = 0; i < storages.count; i++) {
    if (facts_of(placer, storages.at[i])->stands_in) {
      VECTOR_PUSH(placer->arena, &stand_ins, storages.at[i]);
    }
  }
  return stand_ins;
}

// The forward walk finds the storages of each array, and the parameters that each loop owns.

// Where only one arm of a branch yields a read-only array, only that arm should pay for a copy.
static void copy_in_read_only_arm(CopyPlacer *placer, Value *array, const Region *user, int reach) {
  const Op *branch = value_defined_by(array, OP_IF);
  ArrayFacts *facts = facts_of(placer, array);
  if (!branch || reach == 0 || facts->has_arms_examined || !why_read_only(placer, array, user) ||
      repeated_region(branch->parent) != repeated_region(user)) {
    return;
  }
  facts->has_arms_examined = true;
  const char *reasons[2];
  for (size_t arm = 0; arm < 2; arm++) {
    Value *yielded = branch->regions.at[arm]->yields.at[array->position];
    copy_in_read_only_arm(placer, yielded, user, reach - 1);
    reasons[arm] = why_read_only(placer, yielded, user);
  }
  if (reasons[0] && reasons[1]) {
    return;
  }
  facts->storages = stand_ins_among(placer, facts->storages);
  facts->overlaps = false;
  for (size_t arm = 0; arm < 2; arm++) {
    Value **yielded = &branch->regions.at[arm]->yields.at[array->position];
    if (reasons[arm]) {
      Builder builder = builder_at_yield(placer, branch->regions.at[arm]);
      *yielded = insert_copy(placer, &builder, *yielded, reasons[arm]);
    }
    share_storages(placer, array, *yielded);
  }
  prolong_storages(placer, VALUES(array));
}

// Notes that code in `user` updates the array. Only the parameters of the innermost loop around
// that code become owned: a loop that has ended does not own one because its result is updated.
static void mark_consumed(CopyPlacer *placer, Value *array, const Region *user) {
  copy_in_read_only_arm(placer, array, user, MAX_BRANCHES_FOLLOWED);
  Values storages = facts_of(placer, array)->storages;
  if (why_read_only(placer, array, user)) {
    return;
  }
  const Region *scope = repeated_region(user);
  for (size_t i = 0; i < storages.count; i++) {
    facts_of(placer, storages.at[i])->is_consumed |= storages.at[i]->region == scope;
  }
}

static bool loop_owns(CopyPlacer *placer, const Op *loop, size_t position) {
  const Value *parameter = loop_carried(loop_body(loop)).at[position];
  return value_is_array(parameter) && facts_of(placer, parameter)->is_consumed;
}

// Owning one parameter consumes what is yielded for it, which may be another.
static void settle_ownership(CopyPlacer *placer, const Op *loop) {
  const Region *body = loop_body(loop);
  bool *is_settled = ARENA_ARRAY(placer->arena, bool, body->yields.count);
  for (bool changed = true; changed;) {
    changed = false;
    for (size_t i = 0; i < body->yields.count; i++) {
      if (!is_settled[i] && loop_owns(placer, loop, i)) {
        mark_consumed(placer, body->yields.at[i], body);
        mark_consumed(placer, loop_inits(loop).at[i], loop->parent);
        is_settled[i] = changed = true;
      }
    }
  }
}

// A result that the loop does not own is whatever can reach it through the parameters.
static void trace_loop_result(CopyPlacer *placer, const Op *loop, Value *result, size_t position) {
  const Region *body = loop_body(loop);
  Value *parameter = loop_carried(body).at[position];
  if (values_contain(facts_of(placer, result)->storages, parameter)) {
    return;
  }
  add_storage(placer, result, parameter);
  share_storages(placer, result, loop_inits(loop).at[position]);
  const ArrayFacts *yielded = facts_of(placer, body->yields.at[position]);
  facts_of(placer, result)->overlaps |= yielded->overlaps;
  for (size_t i = 0; i < yielded->storages.count; i++) {
    Value *storage = yielded->storages.at[i];
    if (storage->region == body && !loop_owns(placer, loop, carried_position(storage))) {
      trace_loop_result(placer, loop, result, carried_position(storage));
    } else {
      add_storage(placer, result, storage);
    }
  }
}

static void trace_result(CopyPlacer *placer, const Op *op, Value *result) {
  if (op_gives_alias(op)) {
    share_storages(placer, result, op->operands.at[0]);
    facts_of(placer, result)->overlaps |=
        op->code == OP_VIEW && !window_is_one_to_one(op_window(op));
  } else if (op->code == OP_IF) {
    share_storages(placer, result, op->regions.at[0]->yields.at[result->position]);
    share_storages(placer, result, op->regions.at[1]->yields.at[result->position]);
  } else if (op_is_loop(op) && !loop_owns(placer, op, result->position)) {
    trace_loop_result(placer, op, result, result->position);
  } else {
    add_storage(placer, result, result);
  }
}

static void trace_region(CopyPlacer *placer, const Region *region) {
  give_own_storage(placer, region->parameters);
  prolong_storages(placer, region->parameters);
  FOR_EACH_OP (op, region) {
    for (size_t i = 0; i < op->regions.count; i++) {
      trace_region(placer, op->regions.at[i]);
    }
    for (size_t i = 0; i < op_destinations(op).count; i++) {
      mark_consumed(placer, op->operands.at[i], region);
    }
    if (op_is_loop(op)) {
      settle_ownership(placer, op);
    }
    for (size_t i = 0; i < op->results.count; i++) {
      if (value_is_array(op->results.at[i])) {
        trace_result(placer, op, op->results.at[i]);
      }
    }
    placer->clock++;
    forget_expired_storages(placer, op);
    prolong_storages(placer, op->results);
  }
}

// The backward walk follows what is live, and inserts the copies.

static void make_array_live(CopyPlacer *placer, Value *array) {
  ArrayFacts *facts = facts_of(placer, array);
  facts->is_live = true;
  VECTOR_PUSH(placer->arena, &placer->made_live, array);
  for (size_t i = 0; i < facts->storages.count; i++) {
    VECTOR_PUSH(placer->arena, &facts_of(placer, facts->storages.at[i])->live_aliases, array);
  }
}

static void make_live(CopyPlacer *placer, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    if (value_is_array(values.at[i]) && !facts_of(placer, values.at[i])->is_live) {
      make_array_live(placer, values.at[i]);
    }
  }
}

static void make_dead(CopyPlacer *placer, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    if (value_is_array(values.at[i])) {
      facts_of(placer, values.at[i])->is_live = false;
    }
  }
}

// The live arrays in a storage. Those that have died or moved leave its list, which keeps it short.
static Values live_in_storage(CopyPlacer *placer, const Value *storage) {
  Values *aliases = &facts_of(placer, storage)->live_aliases;
  size_t kept = 0;
  for (size_t i = 0; i < aliases->count; i++) {
    const ArrayFacts *facts = facts_of(placer, aliases->at[i]);
    if (facts->is_live && values_contain(facts->storages, storage) &&
        !values_contain(values_slice(*aliases, 0, kept), aliases->at[i])) {
      aliases->at[kept++] = aliases->at[i];
    }
  }
  aliases->count = kept;
  return *aliases;
}

static Values live_aliases(CopyPlacer *placer, const Value *array) {
  Values live = NO_VALUES;
  Values storages = facts_of(placer, array)->storages;
  for (size_t i = 0; i < storages.count; i++) {
    Values aliases = live_in_storage(placer, storages.at[i]);
    for (size_t k = 0; k < aliases.count; k++) {
      if (!values_contain(live, aliases.at[k])) {
        VECTOR_PUSH(placer->arena, &live, aliases.at[k]);
      }
    }
  }
  return live;
}

// Whether the array is certainly not derived from `view`, being a window onto something older.
static bool views_something_older(const Value *array, const Value *view) {
  const Op *op = value_defined_by(array, OP_VIEW);
  return op && op->operands.at[0]->id < view->id;
}

// A view is about to get storage of its own, and the arrays that were derived from it go with it.
// Any newer alias may be one of those.
static void hand_down_storage(CopyPlacer *placer, Value *view) {
  Values storages = facts_of(placer, view)->storages;
  for (size_t i = 0; i < storages.count; i++) {
    Values aliases = facts_of(placer, storages.at[i])->aliases;
    for (size_t k = 0; k < aliases.count; k++) {
      Value *alias = aliases.at[k];
      if (alias->id > view->id &&
          values_contain(facts_of(placer, alias)->storages, storages.at[i]) &&
          !views_something_older(alias, view)) {
        add_storage(placer, alias, view);
      }
    }
  }
}

// Puts a copy in the view's place, and the view before it.
static void detach_view(CopyPlacer *placer, Value *view) {
  hand_down_storage(placer, view);
  Op *op = view->op;
  Builder builder = builder_before(placer->pass->module, op);
  builder.attributes = op->attributes;
  builder.guards = op->guards;
  Value *source = emit_view(&builder, op->operands.at[0], op_window(op));
  source->name = view->name;
  share_storages(placer, source, view);
  builder.attributes.flags = 0;
  Op *copy = insert_copy(placer, &builder, source, "it is a view of what is updated")->op;
  op_remove(op);
  copy->results.at[0] = view;
  view->op = copy;
  facts_of(placer, view)->storages = NO_VALUES;
  facts_of(placer, view)->overlaps = false;
  give_own_storage(placer, VALUES(view));
}

// Copying a few rows or slices that are still wanted is cheaper than copying all that they view.
static bool detach_parts(CopyPlacer *placer, const Value *array, Values live) {
  for (size_t i = 0; i < live.count; i++) {
    const Value *alias = live.at[i];
    if (!value_defined_by(alias, OP_VIEW) || alias == array ||
        value_rank(alias) > value_rank(array) || facts_of(placer, alias)->overlaps ||
        values_equal(alias->type.sizes, array->type.sizes) ||
        (value_defined_by(array, OP_VIEW) && value_rank(alias) == value_rank(array))) {
      return false;
    }
  }
  for (size_t i = 0; i < live.count; i++) {
    detach_view(placer, live.at[i]);
  }
  return true;
}

// Makes `*array` safe to overwrite at the cursor.
static void consume(CopyPlacer *placer, Builder builder, Value **array) {
  Value *original = *array;
  const char *reason = why_read_only(placer, original, builder.region);
  if (!reason && !detach_parts(placer, original, live_aliases(placer, original))) {
    reason = "its old value is used afterwards";
  }
  if (reason) {
    *array = insert_copy(placer, &builder, original, reason);
  }
  make_live(placer, VALUES(original));
}

// For a loop's initial values or its yields. One that is consumed may be none of the others.
static void use_carried(CopyPlacer *placer, const Op *loop, Builder builder, Values carried) {
  for (size_t i = 0; i < carried.count; i++) {
    if (!loop_owns(placer, loop, i)) {
      make_live(placer, values_slice(carried, i, 1));
    }
  }
  for (size_t i = 0; i < carried.count; i++) {
    if (loop_owns(placer, loop, i)) {
      consume(placer, builder, &carried.at[i]);
    }
  }
}

static void place_in_region(CopyPlacer *placer, Region *region);

// What one arm uses is not live in the other.
static void place_in_arms(CopyPlacer *placer, const Op *branch) {
  size_t mark = placer->made_live.count;
  place_in_region(placer, branch->regions.at[0]);
  Values used = NO_VALUES;
  for (size_t i = mark; i < placer->made_live.count; i++) {
    if (facts_of(placer, placer->made_live.at[i])->is_live) {
      VECTOR_PUSH(placer->arena, &used, placer->made_live.at[i]);
    }
  }
  make_dead(placer, used);
  placer->made_live.count = mark;
  place_in_region(placer, branch->regions.at[1]);
  make_live(placer, used);
}

static void place_at_op(CopyPlacer *placer, Op *op) {
  Builder before = builder_before(placer->pass->module, op);
  make_dead(placer, op->results);
  if (op->code == OP_IF) {
    place_in_arms(placer, op);
    return;
  }
  for (size_t i = 0; i < op->regions.count; i++) {
    place_in_region(placer, op->regions.at[i]);
  }
  if (op_is_loop(op)) {
    use_carried(placer, op, before, loop_inits(op));
    return;
  }
  // An accumulator's operator may run at any time until now.
  const Op *open = op->code == OP_CLOSE ? accumulator_scope(op->operands.at[0]) : NULL;
  if (open && op_operator(open)) {
    make_live(placer, region_free_values(placer->arena, op_operator(open)));
  }
  // An accumulator's neutral element is never read.
  if (op->code != OP_OPEN) {
    make_live(placer, values_drop(op->operands, op_destinations(op).count));
  }
  for (size_t i = 0; i < op_destinations(op).count; i++) {
    consume(placer, before, &op->operands.at[i]);
  }
}

static void place_in_region(CopyPlacer *placer, Region *region) {
  if (is_loop_body(region)) {
    use_carried(placer, region->parent, builder_at_yield(placer, region), region->yields);
  } else {
    make_live(placer, region->yields);
  }
  // An op may be replaced while a later one is visited, so the next is found only afterwards.
  for (Op *op = region->last; op; op = op->previous) {
    place_at_op(placer, op);
  }
  make_dead(placer, region->parameters);
}

void pass_place_copies(Pass *pass, Function *function) {
  CopyPlacer placer = {.pass = pass, .arena = pass->scratch, .facts.arena = pass->scratch};
  time_uses(&placer, function->body, 0);
  trace_region(&placer, function->body);
  place_in_region(&placer, function->body);
}
