// Arrays are values, but the lowering updates them in place. This pass makes that safe: it inserts
// a copy wherever an array is updated while something can still see its old contents.
//
//   ys = update(xs; at: 0; value: 1)      own = #[for_update] copy(xs)
//   yield xs, ys                          ys = update(own; at: 0; value: 1)
//                                         yield xs, ys
//
// A forward walk finds each array's *storages*: the values whose memory it may share. An update
// *consumes* its array's storages, and its result is a new one. A loop *loop_owns* a parameter that
// its body consumes, and then consumes the initial value and what the body yields for it. So a copy
// goes before a loop instead of inside it. A backward walk then knows what is live at each of them.
#include "ir/walk.h"
#include "passes/passes.h"
#include "passes/place_copies/placer.h"

static void make_array_live(Placer *placer, Value *array) {
  Facts *facts = facts_of(placer, array);
  facts->is_live = true;
  VECTOR_PUSH(placer->arena, &placer->made_live, array);
  for (size_t i = 0; i < facts->storages.count; i++) {
    VECTOR_PUSH(placer->arena, &facts_of(placer, facts->storages.at[i])->live_aliases, array);
  }
}

static void make_live(Placer *placer, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    if (value_is_array(values.at[i]) && !facts_of(placer, values.at[i])->is_live) {
      make_array_live(placer, values.at[i]);
    }
  }
}

static void make_dead(Placer *placer, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    if (value_is_array(values.at[i])) {
      facts_of(placer, values.at[i])->is_live = false;
    }
  }
}

// Drops those that have died or moved, so that each is passed over only once.
static Values live_in_storage(Placer *placer, const Value *storage) {
  Values *aliases = &facts_of(placer, storage)->live_aliases;
  size_t kept = 0;
  for (size_t i = 0; i < aliases->count; i++) {
    const Facts *facts = facts_of(placer, aliases->at[i]);
    if (facts->is_live && values_contain(facts->storages, storage) &&
        !values_contain(values_slice(*aliases, 0, kept), aliases->at[i])) {
      aliases->at[kept++] = aliases->at[i];
    }
  }
  aliases->count = kept;
  return *aliases;
}

static Values live_aliases(Placer *placer, const Value *array) {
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

// What was derived from a view follows it into its new storage. Any newer alias may have been.
static void hand_down_storage(Placer *placer, Value *view) {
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
static void detach_view(Placer *placer, Value *view) {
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
static bool detach_parts(Placer *placer, const Value *array, Values live) {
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
static void consume(Placer *placer, Builder builder, Value **array) {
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
static void use_carried(Placer *placer, const Op *loop, Builder builder, Values carried) {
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

static void place_in_region(Placer *placer, Region *region);

// What one arm uses is not live in the other.
static void place_in_arms(Placer *placer, const Op *branch) {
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

static void place_at_op(Placer *placer, Op *op) {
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

static void place_in_region(Placer *placer, Region *region) {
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
  Placer placer = {.pass = pass, .arena = pass->scratch, .facts.arena = pass->scratch};
  trace_storages(&placer, function->body);
  place_in_region(&placer, function->body);
}
