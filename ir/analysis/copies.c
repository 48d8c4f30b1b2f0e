// Once storages.c has found which arrays may share memory, a backward walk follows which are live.
// Where a storage is consumed while an array in it is, one of the two must be a copy.
#include "ir/analysis/copies.h"

#include "ir/analysis/aliases.h"
#include "ir/analysis/storages.h"
#include "ir/builder.h"
#include "ir/walk.h"

typedef struct {
  Storages *traced;
  Arena *arena;
  Values made_live; // In order, so that a branch can undo its own.
  Value *written;   // What the update at hand writes to a window, if nothing later uses that.
} CopyWalk;

static ArrayFacts *facts_of(CopyWalk *walk, const Value *array) {
  return array_facts(walk->traced, array);
}

// What is live.

static void make_array_live(CopyWalk *walk, Value *array) {
  ArrayFacts *facts = facts_of(walk, array);
  facts->is_live = true;
  VECTOR_PUSH(walk->arena, &walk->made_live, array);
  for (size_t i = 0; i < facts->storages.count; i++) {
    VECTOR_PUSH(walk->arena, &facts_of(walk, facts->storages.at[i])->live_aliases, array);
  }
}

static void make_live(CopyWalk *walk, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    if (value_is_array(values.at[i]) && !facts_of(walk, values.at[i])->is_live) {
      make_array_live(walk, values.at[i]);
    }
  }
}

static void make_dead(CopyWalk *walk, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    if (value_is_array(values.at[i])) {
      facts_of(walk, values.at[i])->is_live = false;
    }
  }
}

// The live arrays in a storage. Those that have died or moved leave its list, which keeps it short.
static Values live_in_storage(CopyWalk *walk, const Value *storage) {
  Values *aliases = &facts_of(walk, storage)->live_aliases;
  size_t kept = 0;
  for (size_t i = 0; i < aliases->count; i++) {
    const ArrayFacts *facts = facts_of(walk, aliases->at[i]);
    if (facts->is_live && values_contain(facts->storages, storage) &&
        !values_contain(values_slice(*aliases, 0, kept), aliases->at[i])) {
      aliases->at[kept++] = aliases->at[i];
    }
  }
  aliases->count = kept;
  return *aliases;
}

static Values live_aliases(CopyWalk *walk, const Value *array) {
  Values live = NO_VALUES;
  Values storages = facts_of(walk, array)->storages;
  for (size_t i = 0; i < storages.count; i++) {
    Values aliases = live_in_storage(walk, storages.at[i]);
    for (size_t k = 0; k < aliases.count; k++) {
      if (!values_contain(live, aliases.at[k])) {
        VECTOR_PUSH(walk->arena, &live, aliases.at[k]);
      }
    }
  }
  return live;
}

// What to copy. Each function gets the copy that it would take to spare all the live arrays.

static void need_copy(CopyWalk *walk, NeededCopy copy) {
  VECTOR_PUSH(walk->arena, &walk->traced->copies, copy);
}

static Op *view_behind(CopyWalk *walk, const Value *array) {
  return facts_of(walk, array)->is_copied ? NULL : value_defined_by(array, OP_VIEW);
}

// Whether the array is certainly not derived from `other`, being a window onto something older.
static bool views_something_older(CopyWalk *walk, const Value *array, const Value *other) {
  const Op *view = view_behind(walk, array);
  return view && view->operands.at[0]->id < other->id;
}

// Moves an array out of some storages and into one of its own. The arrays that were derived from it
// go with it, and any newer alias may be one of those.
static void move_out(CopyWalk *walk, Value *array, Values left) {
  ArrayFacts *facts = facts_of(walk, array);
  Values kept = NO_VALUES;
  for (size_t i = 0; i < facts->storages.count; i++) {
    Value *storage = facts->storages.at[i];
    if (!values_contain(left, storage)) {
      VECTOR_PUSH(walk->arena, &kept, storage);
      continue;
    }
    Values aliases = facts_of(walk, storage)->aliases;
    for (size_t k = 0; k < aliases.count; k++) {
      Value *alias = aliases.at[k];
      if (alias->id > array->id && values_contain(facts_of(walk, alias)->storages, storage) &&
          !views_something_older(walk, alias, array)) {
        add_storage(walk->traced, alias, array);
      }
    }
  }
  facts->storages = kept;
  facts->is_copied = true;
  add_storage(walk->traced, array, array);
}

static bool is_part(const Storages *traced, const Value *alias, const Value *updated) {
  const ArrayFacts *own = map_get(&traced->facts, alias);
  const ArrayFacts *whole = map_get(&traced->facts, updated);
  bool is_in_view = value_defined_by(updated, OP_VIEW) && !whole->is_copied;
  return value_defined_by(alias, OP_VIEW) && own && !own->overlaps &&
         !values_equal(alias->type.sizes, updated->type.sizes) &&
         value_rank(alias) + is_in_view <= value_rank(updated);
}

// Copying a few rows or slices that are still wanted is cheaper than copying all that they view.
static bool copy_parts(CopyWalk *walk, NeededCopy whole) {
  for (size_t i = 0; i < whole.wanted.count; i++) {
    const Value *alias = whole.wanted.at[i];
    if (!view_behind(walk, alias) || !is_part(walk->traced, alias, whole.updated)) {
      return false;
    }
  }
  for (size_t i = 0; i < whole.wanted.count; i++) {
    Value *view = whole.wanted.at[i];
    need_copy(walk, (NeededCopy){COPY_OF_PART, view, NULL, view->op->parent, view->op,
                                 whole.updater, whole.updated, whole.wanted});
    move_out(walk, view, facts_of(walk, view)->storages);
  }
  return true;
}

// If all that is wanted is the result of a branch, its arms can make the copy. That is cheaper
// unless both give all of the updated array. So it is with the best state that a search has met,
// and with a choice between two rows.
static bool copy_in_arms(CopyWalk *walk, NeededCopy whole) {
  Value *chosen = whole.wanted.at[0];
  const Op *branch = value_defined_by(chosen, OP_IF);
  if (whole.wanted.count > 1 || !branch || branch->parent != whole.region ||
      whole.updated->id >= branch->results.at[0]->id || facts_of(walk, chosen)->is_copied) {
    return false;
  }
  Values consumed = facts_of(walk, whole.updated)->storages;
  bool shares[2];
  bool are_parts = true;
  for (size_t i = 0; i < 2; i++) {
    const Value *yielded = branch->regions.at[i]->yields.at[chosen->position];
    shares[i] = values_contain_any(facts_of(walk, yielded)->storages, consumed);
    are_parts &= shares[i] && is_part(walk->traced, yielded, whole.updated);
  }
  if (shares[0] == shares[1] && !are_parts) {
    return false;
  }
  for (size_t i = 0; i < 2; i++) {
    Region *arm = branch->regions.at[i];
    Value **yielded = &arm->yields.at[chosen->position];
    if (shares[i]) {
      need_copy(walk, (NeededCopy){COPY_OF_CHOSEN, *yielded, yielded, arm, NULL, whole.updater,
                                   whole.updated, whole.wanted});
    }
  }
  move_out(walk, chosen, consumed);
  return true;
}

// What goes into a window is no larger than the array, however it was derived from that.
static bool copy_written(CopyWalk *walk, NeededCopy whole) {
  Op *update = whole.updater;
  if (whole.wanted.count > 1 || whole.wanted.at[0] != walk->written) {
    return false;
  }
  need_copy(walk, (NeededCopy){COPY_OF_WRITTEN, walk->written, op_group(update, LABEL_VALUE).at,
                               whole.region, update, update, whole.updated, whole.wanted});
  return true;
}

// Makes `*array` safe to overwrite before an op of the region, or for null at its end.
static void consume(CopyWalk *walk, Region *region, Op *op, Value **array) {
  CopyReason reason = why_read_only(walk->traced, *array, region);
  NeededCopy copy = {reason, *array, array, region, op, op, *array, NO_VALUES};
  if (!reason) {
    copy.reason = COPY_OF_WANTED;
    copy.wanted = live_aliases(walk, *array);
  }
  if (reason || !(copy_parts(walk, copy) || copy_in_arms(walk, copy) || copy_written(walk, copy))) {
    need_copy(walk, copy);
  }
  make_live(walk, VALUES(*array));
}

// The walk.

// For a loop's initial values, or in its body its yields. One that is consumed may be none of the
// others.
static void use_carried(CopyWalk *walk, Op *loop, Region *region) {
  bool is_start = region == loop->parent;
  Values carried = is_start ? loop_inits(loop) : region->yields;
  for (size_t i = 0; i < carried.count; i++) {
    if (!loop_owns(walk->traced, loop, i)) {
      make_live(walk, values_slice(carried, i, 1));
    }
  }
  for (size_t i = 0; i < carried.count; i++) {
    if (loop_owns(walk->traced, loop, i)) {
      consume(walk, region, is_start ? loop : NULL, &carried.at[i]);
    }
  }
}

// Whether the op writes a view of its own array to a window that is either that very view, or apart
// from it. So it is with two rows.
static bool moves_row(CopyWalk *walk, const Op *op) {
  const Value *value = op->code == OP_UPDATE_VIEW ? op_value(op, LABEL_VALUE) : NULL;
  const Op *copy = value ? value_defined_by(value, OP_COPY) : NULL;
  const Map *left_out = walk->traced->assumed.left_out;
  value = copy && left_out && set_has(left_out, copy) ? copy->operands.at[0] : value;
  const Op *view = value ? view_behind(walk, value) : NULL;
  if (!view || view->operands.at[0] != op->operands.at[0]) {
    return false;
  }
  Window from = op_window(view);
  Window to = op_window(op);
  if (!values_equal(from.axes, to.axes) || !values_equal(from.step, to.step)) {
    return false;
  }
  for (size_t k = 0; k < to.axes.count; k++) {
    int64_t axis = value_integer(to.axes.at[k]);
    if (from.start.at[axis] != to.start.at[axis]) {
      return false;
    }
  }
  return !facts_of(walk, view->results.at[0])->overlaps;
}

static void search_region(CopyWalk *walk, Region *region);

// What one arm uses is not live in the other.
static void search_arms(CopyWalk *walk, const Op *branch) {
  size_t mark = walk->made_live.count;
  search_region(walk, branch->regions.at[0]);
  Values used = NO_VALUES;
  for (size_t i = mark; i < walk->made_live.count; i++) {
    if (facts_of(walk, walk->made_live.at[i])->is_live) {
      VECTOR_PUSH(walk->arena, &used, walk->made_live.at[i]);
    }
  }
  make_dead(walk, used);
  walk->made_live.count = mark;
  search_region(walk, branch->regions.at[1]);
  make_live(walk, used);
}

static void search_op(CopyWalk *walk, Op *op) {
  make_dead(walk, op->results);
  if (op->code == OP_IF) {
    search_arms(walk, op);
    return;
  }
  for (size_t i = 0; i < op->regions.count; i++) {
    search_region(walk, op->regions.at[i]);
  }
  if (op_is_loop(op)) {
    use_carried(walk, op, op->parent);
    return;
  }
  // An accumulator's operator may run at any time until now.
  const Op *open = op->code == OP_CLOSE ? accumulator_scope(op->operands.at[0]) : NULL;
  if (open && op_operator(open)) {
    make_live(walk, region_free_values(walk->arena, op_operator(open)));
  }
  // An accumulator's neutral element is never read.
  Values read =
      op->code == OP_OPEN ? NO_VALUES : values_drop(op->operands, op_destinations(op).count);
  Value *written = op->code == OP_UPDATE_VIEW ? op_value(op, LABEL_VALUE) : NULL;
  if (written && !facts_of(walk, written)->is_live && window_is_one_to_one(op_window(op))) {
    walk->written = written;
  }
  if (!(walk->traced->assumed.is_final && moves_row(walk, op))) {
    make_live(walk, read);
  }
  for (size_t i = 0; i < op_destinations(op).count; i++) {
    consume(walk, op->parent, op, &op->operands.at[i]);
  }
  walk->written = NULL;
  make_live(walk, read);
}

static void search_region(CopyWalk *walk, Region *region) {
  if (is_loop_body(region)) {
    use_carried(walk, region->parent, region);
  } else {
    make_live(walk, region->yields);
  }
  FOR_EACH_OP_REVERSE (op, region) {
    search_op(walk, op);
  }
  make_dead(walk, region->parameters);
}

CopyAnalysis find_copies(Arena *arena, Region *root, CopyAssumptions assumed) {
  CopyWalk walk = {trace_storages(arena, root, assumed), .arena = arena};
  search_region(&walk, root);
  return (CopyAnalysis){walk.traced->copies, walk.traced};
}

Values storages_of(const CopyAnalysis *analysis, const Value *array) {
  const ArrayFacts *facts = map_get(&analysis->storages->facts, array);
  return facts ? facts->storages : NO_VALUES;
}

bool is_likely_part(const CopyAnalysis *analysis, const Value *alias, const Value *updated) {
  return is_part(analysis->storages, alias, updated);
}
