// An update is delayed together with its *followers*, the later ops that depend on it. They move
// below the last other op that uses the old contents, or into the arm of a branch that wants them:
//
//   ys = update(xs; ...)                       x = xs[j]
//   x = xs[j]                            =>    zs = if(c) { yield update(xs; ...) }
//   zs = if(c) { yield ys }                         else { yield xs }
//        else { yield xs }
//
// A follower that needs the old contents itself is an *obstacle*. If it follows only because some
// elements of the new array are read, as `c` may above, those reads are forwarded; see forward.h.
#include "passes/avoid_copies/delay.h"

#include "ir/analysis/aliases.h"
#include "ir/guards.h"
#include "ir/rewrite.h"
#include "ir/walk.h"
#include "passes/avoid_copies/edits.h"
#include "passes/avoid_copies/forward.h"

enum {
  // An update moves past no more ops than this at a time.
  MAX_DELAY = 512,
  // So many ops may be written twice, for a branch that wants them in both arms.
  MAX_DUPLICATED_OPS = 48,
};

typedef struct {
  Pass *pass;
  Arena *arena;
  const CopyAnalysis *analysis;
  Op *update;
  Value *array;
} Delay;

// What comes after an update in its region.
typedef struct {
  Ops followers;    // The update is the first.
  size_t overtaken; // How many of them come before the last reader.
  Op *last_reader;  // The last other op that uses the old contents, or null.
  bool has_obstacle;
  Op *stop;  // The first obstacle, or else the first follower that chooses an array. Or null.
  Ops ahead; // The followers before that.
  Op *end;   // The first op that was not looked at, or null.
  bool yields_old;
  bool yields_new;
  Map moved; // What the followers define, and the accumulators that they use.

  Forwarder *forwarder; // Null if no read is to be forwarded.
  Ops forwarded;        // The ops that would follow otherwise.
} Wake;

// Finding it.

// An accumulator's operator may run at any time until its `close`.
static Values used_by(Arena *arena, const Op *op) {
  const Region *combine =
      op->code == OP_CLOSE ? op_operator(accumulator_scope(op->operands.at[0])) : NULL;
  Values used = op_free_values(arena, op);
  return combine ? values_concat(arena, used, region_free_values(arena, combine)) : used;
}

static bool has_moved(const Map *moved, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    if (set_has(moved, value_binder(values.at[i]))) {
      return true;
    }
  }
  return false;
}

static void note_definitions(Map *set, const Op *op) {
  set_add_all(set, op->results);
  set_add_all(set, op->token ? VALUES(op->token) : NO_VALUES);
}

// The uses of an accumulator keep their order.
static void add_follower(Wake *wake, Op *op, Values used) {
  VECTOR_PUSH(wake->moved.arena, &wake->followers, op);
  note_definitions(&wake->moved, op);
  for (size_t i = 0; i < used.count; i++) {
    if (used.at[i]->type.scalar == SCALAR_ACC) {
      set_add(&wake->moved, used.at[i]);
    }
  }
}

// How much of the old contents some values show. A row or a slice that is still wanted is a cheap
// copy, and so makes no obstacle, but it too is spared if its readers come first.
typedef enum {
  SHOWS_NOTHING,
  SHOWS_PART,
  SHOWS_ALL
} OldContents;

static OldContents old_contents_in(const Delay *delay, const Wake *wake, Values values) {
  Values storages = storages_of(delay->analysis, delay->array);
  OldContents most = SHOWS_NOTHING;
  for (size_t i = 0; i < values.count; i++) {
    Value *value = values.at[i];
    if (set_has(&wake->moved, value) ||
        !values_contain_any(storages_of(delay->analysis, viewed_array(value)), storages)) {
      continue;
    }
    if (!is_likely_part(delay->analysis, value, delay->array)) {
      return SHOWS_ALL;
    }
    most = SHOWS_PART;
  }
  return most;
}

// Whether the op depends on the followers only through arrays whose elements can be forwarded.
static bool needs_only_forwarded(const Wake *wake, Values used) {
  for (size_t i = 0; wake->forwarder && i < used.count; i++) {
    if (has_moved(&wake->moved, values_slice(used, i, 1)) &&
        !is_forwarded(wake->forwarder, used.at[i])) {
      return false;
    }
  }
  return wake->forwarder != NULL;
}

static void add_to_wake(const Delay *delay, Wake *wake, Op *op) {
  Arena *arena = delay->arena;
  Values used = used_by(arena, op);
  bool follows = has_moved(&wake->moved, used);
  if (follows && needs_only_forwarded(wake, used) && !forward_result(wake->forwarder, op) &&
      can_forward_reads(wake->forwarder, op)) {
    VECTOR_PUSH(arena, &wake->forwarded, op);
    follows = false;
  }
  OldContents shown = old_contents_in(delay, wake, used);
  bool is_choice = op->code == OP_IF && values_contain_array(op->results);
  if (follows && !wake->has_obstacle && (shown == SHOWS_ALL || (is_choice && !wake->stop))) {
    wake->has_obstacle = shown == SHOWS_ALL;
    wake->stop = op;
    wake->ahead = wake->followers;
  }
  if (follows) {
    add_follower(wake, op, used);
  } else if (shown != SHOWS_NOTHING) {
    wake->last_reader = op;
    wake->overtaken = wake->followers.count;
  }
}

static Wake find_wake(const Delay *delay, Forwarder *forwarder) {
  Arena *arena = delay->arena;
  Wake wake = {.moved.arena = arena, .forwarder = forwarder};
  add_follower(&wake, delay->update, used_by(arena, delay->update));
  wake.end = delay->update->next;
  for (size_t distance = 0; wake.end && distance < MAX_DELAY; distance++) {
    add_to_wake(delay, &wake, wake.end);
    wake.end = wake.end->next;
  }
  Values yields = delay->update->parent->yields;
  wake.yields_old = old_contents_in(delay, &wake, yields) == SHOWS_ALL;
  wake.yields_new = has_moved(&wake.moved, yields);
  return wake;
}

// Moving into a branch.

static void move_ops(Ops ops, size_t count, Region *region, Op *before) {
  for (size_t i = 0; i < count; i++) {
    op_remove(ops.at[i]);
    op_insert(ops.at[i], region, before);
  }
}

static bool uses_any(Op *op, void *values) {
  bool uses = has_moved(values, op->operands) || has_moved(values, op->guards);
  for (size_t i = 0; !uses && i < op->regions.count; i++) {
    uses = has_moved(values, op->regions.at[i]->yields);
  }
  return uses;
}

static bool uses_outer_accumulator(Arena *arena, const Op *op, const Map *defined) {
  Values used = op_free_values(arena, op);
  for (size_t i = 0; i < used.count; i++) {
    if (used.at[i]->type.scalar == SCALAR_ACC && !set_has(defined, used.at[i])) {
      return true;
    }
  }
  return false;
}

// An arm takes clones by having its operands replaced, which no type or guard may show.
static bool can_duplicate(Arena *arena, const Wake *wake, const Map *defined) {
  size_t count = 0;
  for (size_t i = 0; i < wake->ahead.count; i++) {
    const Op *op = wake->ahead.at[i];
    for (size_t k = 0; k < op->regions.count; k++) {
      count += region_op_count(op->regions.at[k]);
    }
  }
  Values used = op_free_values(arena, wake->stop);
  for (size_t i = 0; i < used.count; i++) {
    if (set_has(defined, value_binder(used.at[i])) &&
        (!value_is_array(used.at[i]) || has_moved(defined, used.at[i]->type.sizes))) {
      return false;
    }
  }
  return wake->ahead.count + count <= MAX_DUPLICATED_OPS;
}

typedef enum {
  NO_ARM = 0,
  FIRST_ARM = 1,
  SECOND_ARM = 2,
  BOTH_ARMS = FIRST_ARM | SECOND_ARM
} Arms;

// The arms of the stop into which the followers before it can move, if nothing else uses them.
// Those that can fail go into both, so that no failure is lost; the dead updates then go.
static Arms arms_that_take(const Delay *delay, const Wake *wake) {
  Arena *arena = delay->arena;
  const Op *branch = wake->stop;
  if (!branch || branch->code != OP_IF) {
    return NO_ARM;
  }
  Map defined = {.arena = arena};
  Arms arms = NO_ARM;
  for (size_t i = 0; i < wake->ahead.count; i++) {
    arms |= op_can_fail(wake->ahead.at[i]) ? BOTH_ARMS : NO_ARM;
    if (uses_outer_accumulator(arena, wake->ahead.at[i], &defined)) {
      return NO_ARM;
    }
    note_definitions(&defined, wake->ahead.at[i]);
  }
  bool is_used_elsewhere = has_moved(&defined, branch->operands) ||
                           has_moved(&defined, branch->guards) ||
                           has_moved(&defined, branch->parent->yields);
  for (Op *later = branch->next; later && !is_used_elsewhere; later = later->next) {
    is_used_elsewhere = walk_op(later, uses_any, &defined);
  }
  if (is_used_elsewhere) {
    return NO_ARM;
  }
  for (size_t arm = 0; arm < 2; arm++) {
    arms |= has_moved(&defined, region_free_values(arena, branch->regions.at[arm])) << arm;
  }
  return arms != BOTH_ARMS || (wake->has_obstacle && can_duplicate(arena, wake, &defined)) ? arms
                                                                                           : NO_ARM;
}

// Gives an arm clones of the ops, and returns the first.
static Op *duplicate_into(const Delay *delay, Ops ops, Region *arm) {
  Builder builder = {.module = delay->pass->module, .region = arm, .before = arm->first};
  Rewriter rewriter = rewriter_new(&builder, delay->arena, NULL, NULL);
  for (size_t i = 0; i < ops.count; i++) {
    clone_op(&rewriter, ops.at[i]);
  }
  replace_arrays(&rewriter, arm);
  return arm->first;
}

static void move_into_arms(const Delay *delay, const Wake *wake, Arms arms) {
  Region *arm = wake->stop->regions.at[arms == SECOND_ARM];
  if (arms == BOTH_ARMS) {
    Op *clone = duplicate_into(delay, wake->ahead, wake->stop->regions.at[1]);
    delay_update(delay->pass, delay->arena, delay->analysis, clone, delay->array);
  }
  move_ops(wake->ahead, wake->ahead.count, arm, arm->first);
  delay_update(delay->pass, delay->arena, delay->analysis, delay->update, delay->array);
}

// The whole.

static bool move_followers(const Delay *delay, const Wake *wake) {
  Location place = delay->update->attributes.location;
  Arms arms = arms_that_take(delay, wake);
  if (arms) {
    pass_remark(delay->pass, REMARK_DONE, place, "an update is made only in the arm that uses it");
    move_into_arms(delay, wake, arms);
    return true;
  }
  if (wake->has_obstacle || wake->yields_old || !wake->last_reader) {
    return false;
  }
  pass_remark(delay->pass, REMARK_DONE, place, "an update waits until its old array has been read");
  move_ops(wake->followers, wake->overtaken, delay->update->parent, wake->last_reader->next);
  return true;
}

// Whether nothing would use the update any more.
static bool leaves_no_use(const Wake *wake) {
  for (size_t i = 0; i < wake->followers.count; i++) {
    Values results = wake->followers.at[i]->results;
    if (results.count != 1 || !is_forwarded(wake->forwarder, results.at[0])) {
      return false;
    }
  }
  return !wake->yields_new && !wake->end;
}

// Forwards the reads up to an op, or for null all of them, and returns whether there were any.
static bool forward_up_to(const Delay *delay, const Wake *wake, const Op *last) {
  size_t done = 0;
  for (Op *op = delay->update; done < wake->forwarded.count; op = op->next) {
    bool is_last = op == last;
    if (op == wake->forwarded.at[done]) {
      op = forward_reads(wake->forwarder, op);
      done++;
    }
    if (is_last) {
      break;
    }
  }
  if (done > 0) {
    pass_remark(delay->pass, REMARK_DONE, delay->update->attributes.location,
                "reads of an updated array take the new value or the old array's");
  }
  return done > 0;
}

// Forwards as many reads as it takes to spare the copy, or else none.
static bool forward_enough(const Delay *delay, bool has_obstacle) {
  Forwarder *forwarder = forwarder_new(delay->arena, delay->update);
  if (!forwarder) {
    return false;
  }
  Wake wake = find_wake(delay, forwarder);
  if (leaves_no_use(&wake)) {
    return forward_up_to(delay, &wake, NULL);
  }
  if (arms_that_take(delay, &wake)) {
    return forward_up_to(delay, &wake, wake.stop);
  }
  return has_obstacle && !wake.has_obstacle && !wake.yields_old && wake.last_reader &&
         forward_up_to(delay, &wake, wake.last_reader);
}

bool delay_update(Pass *pass, Arena *arena, const CopyAnalysis *analysis, Op *op, Value *array) {
  Delay delay = {pass, arena, analysis, op, array};
  Wake wake = find_wake(&delay, NULL);
  if (move_followers(&delay, &wake)) {
    return true;
  }
  if (!forward_enough(&delay, wake.has_obstacle)) {
    return false;
  }
  wake = find_wake(&delay, NULL);
  move_followers(&delay, &wake);
  return true;
}
