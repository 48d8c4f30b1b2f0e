// Rewrites code so that its updates need no copies, and each costs only what it writes.
//
//   old = copy(xs)                          x = xs[j]
//   ys = update(xs; at: i; value: v)   =>   ys = update(xs; at: i; value: v)
//   x = old[j]
//
// The program's own copies are first assumed to be left out. Each update that would then need one
// is delayed until the old contents are dead; see delay.c. A copy that no update needs after that
// is dropped.
#include "ir/analysis/aliases.h"
#include "ir/analysis/costs.h"
#include "ir/analysis/segops.h"
#include "ir/analysis/uses.h"
#include "ir/rewrite.h"
#include "ir/walk.h"
#include "passes/avoid_copies/delay.h"
#include "passes/avoid_copies/invariants.h"
#include "passes/avoid_copies/selects.h"
#include "passes/common/dead.h"
#include "passes/common/simplify/simplify.h"
#include "passes/passes.h"

enum {
  // An update that has been delayed may come to stand in the way of another.
  MAX_DELAY_ROUNDS = 4
};

// It costs a thread next to nothing to copy such an array.
static bool is_in_registers(const Op *user, const Value *array) {
  return fits_registers(array->type) && op_is_in_thread(user);
}

// Delaying.

typedef struct {
  Pass *pass;
  CopyAnalysis analysis;
  Arena brief; // Is freed after each update.
  bool has_changed;
} DelayRound;

// An update in an arm is delayed there, and then with its whole branch.
static void delay_for(DelayRound *round, NeededCopy copy) {
  round->has_changed |= op_is_loop(copy.updater) &&
                        hoist_old_reads(round->pass, &round->analysis, copy.updater, copy.updated);
  for (Op *op = copy.updater; op;) {
    Op *around = op->parent->parent;
    round->has_changed |=
        delay_update(round->pass, &round->brief, &round->analysis, op, copy.updated);
    op = around && around->code == OP_IF ? around : NULL;
  }
  arena_free(&round->brief);
}

// The list goes backwards, and a chain of updates is best moved from its start.
static void run_round(void *state) {
  DelayRound *round = state;
  for (size_t i = round->analysis.copies.count; i-- > 0;) {
    NeededCopy copy = round->analysis.copies.at[i];
    if (copy.updater && !is_in_registers(copy.updater, copy.updated)) {
      delay_for(round, copy);
    }
  }
}

static bool delay_updates(Pass *pass, Function *function, const Map *left_out) {
  Trap *trap = pass->module->trap;
  size_t rounds = 0;
  for (; rounds < MAX_DELAY_ROUNDS; rounds++) {
    DelayRound round = {
        pass, find_copies(pass->scratch, function->body, (CopyAssumptions){.left_out = left_out}),
        .brief.trap = trap};
    if (trap_run(trap, run_round, &round) != STATUS_OK) {
      arena_free(&round.brief);
      trap_raise_again(trap);
    }
    if (!round.has_changed) {
      break;
    }
    remove_dead_code(function, pass->scratch);
  }
  return rounds > 0;
}

// Dropping.

// Whether the array's rows lie in memory as those of a copy would.
static bool has_plain_rows(const Value *array) {
  const Op *view = value_defined_by(array, OP_VIEW);
  if (!view) {
    return true;
  }
  Window window = op_window(view);
  size_t fixed_axes = window.start.count - window.axes.count;
  for (size_t k = 0; k < window.axes.count; k++) {
    if (!value_is_integer(window.axes.at[k], (int64_t)(fixed_axes + k)) ||
        !value_is_integer(window.step.at[k], 1)) {
      return false;
    }
  }
  return has_plain_rows(view->operands.at[0]);
}

// Whether the array is only written into others, so that its order in memory does not matter.
static bool is_only_written(const Uses *uses, const Value *array) {
  Ops users = users_of(uses, array);
  for (size_t i = 0; i < users.count; i++) {
    if (!op_is_update(users.at[i]) || users.at[i]->operands.at[0] == array) {
      return false;
    }
  }
  return true;
}

typedef struct {
  Uses uses;
  Map copies;
} CopySearch;

static bool note_copy(Op *op, void *state) {
  CopySearch *search = state;
  if (op->code == OP_COPY && !is_in_registers(op, op->operands.at[0]) &&
      (has_plain_rows(op->operands.at[0]) || is_only_written(&search->uses, op->results.at[0]))) {
    set_add(&search->copies, op);
  }
  return false;
}

// The set of the copies that may be dropped.
static Map find_candidates(Arena *arena, const Function *function) {
  CopySearch search = {.copies.arena = arena};
  if (region_contains(function->body, OP_COPY)) {
    search.uses = uses_find(arena, function);
    walk_region(function->body, note_copy, &search);
  }
  return search.copies;
}

typedef struct {
  Pass *pass;
  Map *candidates;
  CopyAnalysis analysis; // With all candidates left out.
  Map contended;         // The storages that then need a copy.
  size_t dropped;
} CopyDropper;

static bool keep_if_needed(Op *op, void *state) {
  CopyDropper *dropper = state;
  if (!set_has(dropper->candidates, op)) {
    return false;
  }
  if (set_has_any(&dropper->contended, storages_of(&dropper->analysis, op->operands.at[0])) ||
      set_has_any(&dropper->contended, storages_of(&dropper->analysis, op->results.at[0]))) {
    map_put(dropper->candidates, op, NULL);
  } else {
    dropper->dropped++;
    pass_remark(dropper->pass, REMARK_DONE, op->attributes.location,
                "a copy is left out, since no update needs it");
  }
  return false;
}

static bool drop_copy(Rewriter *rewriter, Op *op) {
  if (!set_has(rewriter->state, op)) {
    return false;
  }
  rewrite_bind(rewriter, op->results.at[0], rewritten(rewriter, op->operands.at[0]));
  return true;
}

// The copy of an argument is better made for its update, since a caller may then spare it.
static bool drop_copies(Pass *pass, Function *function, Map *candidates) {
  CopyDropper dropper = {
      pass, candidates,
      find_copies(pass->scratch, function->body, (CopyAssumptions){candidates, .is_final = true}),
      .contended.arena = pass->scratch};
  for (size_t i = 0; i < dropper.analysis.copies.count; i++) {
    const NeededCopy *copy = &dropper.analysis.copies.at[i];
    if (copy->reason != COPY_OF_ARGUMENT) {
      set_add_all(&dropper.contended, storages_of(&dropper.analysis, copy->array));
    }
  }
  walk_region(function->body, keep_if_needed, &dropper);
  if (dropper.dropped > 0) {
    rewrite_function(pass->module, function, pass->scratch, drop_copy, candidates);
  }
  return dropper.dropped > 0;
}

// Storing parts. `extract` reads a view only where it is used, and would then copy whole arrays.

static bool store_part(Rewriter *rewriter, Op *op) {
  if (!set_has(rewriter->state, op)) {
    return false;
  }
  Value *view = clone_op(rewriter, op)->results.at[0];
  rewrite_bind(rewriter, op->results.at[0], emit_unary(rewriter->builder, OP_COPY, view));
  return true;
}

static bool store_parts_in_nests(Pass *pass, Function *function) {
  NeededCopies copies = find_copies(pass->scratch, function->body, (CopyAssumptions){0}).copies;
  Map views = {.arena = pass->scratch};
  for (size_t i = 0; i < copies.count; i++) {
    const NeededCopy *copy = &copies.at[i];
    if (copy->reason == COPY_OF_PART && op_is_inside_segop(copy->array->op) &&
        !fits_registers(copy->updated->type)) {
      set_add(&views, copy->array->op);
    }
  }
  if (views.count > 0) {
    rewrite_function(pass->module, function, pass->scratch, store_part, &views);
  }
  return views.count > 0;
}

void pass_avoid_copies(Pass *pass, Function *function) {
  bool has_updates = region_holds(function->body, op_has_destination);
  bool has_changed = has_updates && branch_on_selects(pass, function);
  Map copies = find_candidates(pass->scratch, function);
  if (copies.count > 0) {
    has_changed |= has_updates && delay_updates(pass, function, &copies);
    has_changed |= drop_copies(pass, function, &copies);
  }
  if (has_updates) {
    has_changed |= delay_updates(pass, function, NULL);
    has_changed |= store_parts_in_nests(pass, function);
  }
  if (has_changed) {
    simplify_function(function, pass->scratch);
  }
}
