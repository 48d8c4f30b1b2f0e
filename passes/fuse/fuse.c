// Fuses segops, so that arrays between them are never stored and shared inputs are read once.
//
//   ys = segmap(n) |i| { yield f(xs[i]) }          zs = segscan(n; init: 0) |i| {
//   ss = segscan(n; init: 0) |i| {                   yield f(xs[i])
//     yield ys[i]                           =>     } |a, b| {...} |i, s| {
//   } |a, b| {...} |i, s| { yield s }                yield g(s)
//   zs = segmap(n) |i| { yield g(ss[i]) }          }
//
// There are two ways. substitute.c computes a segmap's elements where they are read, at whatever
// positions. group.c merges segops over the same space that read each other only at their own
// indices, and keeps their results. Merging two nests makes siblings of their inner segops, so the
// pass goes in rounds, one for each level, and simplifies the code after each. When nothing is left
// to do, spaces.c looks for nests that only the spelling of their axes keeps apart.
#include "passes/fuse/fuse.h"

#include "ir/analysis/effort.h"
#include "ir/walk.h"
#include "passes/common/positions.h"
#include "passes/common/simplify/simplify.h"
#include "passes/passes.h"

#include <inttypes.h>

enum {
  MAX_ROUNDS = 16,
  // Spaces are matched only while enough rounds are left to merge the nests.
  MAX_ROUNDS_BEFORE_MATCHING = 10,
};

static unsigned contents_of(const Op *op) {
  switch (op->code) {
  case OP_ASSERT:
  case OP_CALL:
    return HAS_ASSERTS;
  case OP_CHECK:
    return HAS_CHECKS;
  case OP_CONTRIBUTE:
    return HAS_CONTRIBUTIONS;
  case OP_TAKE:
  case OP_PUT:
    return HAS_CONTRIBUTIONS | HAS_LOANS;
  case OP_FOR:
  case OP_WHILE:
    return HAS_LOOPS;
  case OP_IF:
    return 0;
  default:
    if (op_is_kernel(op)) {
      return HAS_SEGOPS;
    }
    return op_has_trait(op, TRAIT_DISTINCT) ? HAS_NEW_ARRAYS : 0;
  }
}

// Arithmetic on positions is mostly done in 32 bits, or folded into an address.
static double arithmetic_of(const Op *op) {
  bool is_plain =
      !opcode_is_scalar(op->code) || (op->operands.at[0]->type.scalar == SCALAR_I64 &&
                                      !op_has_trait(op, TRAIT_DIVIDES) && !op_calls_library(op));
  return is_plain ? 1 : count_instructions(op);
}

typedef struct {
  const Fusion *fusion;
  const Op *subject;
  OpSummary summary;
} Summarizer;

// Brings the deadline forward to the next update of any of these arrays.
static void note_arrays(Summarizer *summarizer, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    size_t update = next_update(&summarizer->fusion->aliases, values.at[i], summarizer->subject);
    summary_add(&summarizer->summary, (OpSummary){.deadline = update});
  }
}

// An accumulator's operator runs where the contribution is made.
static bool note_op(Op *op, void *state) {
  Summarizer *summarizer = state;
  if (op == summarizer->subject && op_is_segop(op)) {
    return false;
  }
  OpSummary *summary = &summarizer->summary;
  summary->contents |= contents_of(op);
  if (op->code == OP_INDEX) {
    summary->reads++;
    summary->read_bytes += scalar_bytes(op->results.at[0]->type.scalar);
  } else {
    summary->arithmetic += arithmetic_of(op);
  }
  const Op *scope = op->code == OP_CONTRIBUTE ? accumulator_scope(op->operands.at[0]) : NULL;
  if (scope && op_operator(scope)) {
    walk_region(op_operator(scope), note_op, summarizer);
    note_arrays(summarizer,
                region_free_values(summarizer->fusion->pass->scratch, op_operator(scope)));
  }
  return false;
}

OpSummary summarize(const Fusion *fusion, Op *op, Values free) {
  Summarizer summarizer = {fusion, op, {.deadline = NEVER}};
  walk_op(op, note_op, &summarizer);
  note_arrays(&summarizer, free);
  return summarizer.summary;
}

void summary_add(OpSummary *total, OpSummary more) {
  total->contents |= more.contents;
  total->arithmetic += more.arithmetic;
  total->read_bytes += more.read_bytes;
  total->reads += more.reads;
  total->deadline = more.deadline < total->deadline ? more.deadline : total->deadline;
}

static void report_misses(const Fusion *fusion) {
  for (size_t i = 0; i < fusion->misses.count; i++) {
    MissedFusion miss = fusion->misses.at[i];
    pass_remark(fusion->pass, REMARK_MISSED, miss.producer->attributes.location,
                "not fused with its consumer on line %" PRIu32 ": %s",
                miss.consumer->attributes.location.line, miss.reason);
  }
}

// An entry's results are dense, so a view among them has to be copied. Making that copy now lets
// its producer be fused into it.
static void copy_yielded_views(Pass *pass, Region *body) {
  for (size_t i = 0; i < body->yields.count; i++) {
    Value *result = body->yields.at[i];
    const Op *view = value_defined_by(result, OP_VIEW);
    if (!view || view_is_transposing(view) || view_starts_like_its_array(view)) {
      continue;
    }
    const Value *array = rearranged_array(result);
    const Op *producer = value_defined_by(array, OP_SEGMAP);
    if (producer && op_inputs(producer).count == value_rank(array) &&
        !values_contain(body->yields, array)) {
      Builder builder = builder_at_end(pass->module, body);
      builder.attributes.location = view->attributes.location;
      body->yields.at[i] = emit_dense_copy(&builder, result);
    }
  }
}

// Returns whether it changed the function. A reduction joins a scan only when nothing else is left
// to do. Sooner, it could keep the scan from a consumer that needs the reduction's result, such as
// the scatter of a filter.
static bool run_round(Pass *pass, Function *function, size_t round) {
  Fusion fusion = {.pass = pass,
                   .function = function,
                   .aliases = aliases_find(pass->scratch, function),
                   .obstacles.arena = pass->scratch};
  bool has_substituted = substitute_producers(&fusion);
  if (has_substituted) {
    fusion.aliases = aliases_find(pass->scratch, function);
  }
  size_t earlier_misses = fusion.misses.count;
  bool has_changed = merge_groups(&fusion) || has_substituted;
  if (!has_changed && !pass->settings->deterministic) {
    fusion.may_scan_reductions = true;
    fusion.misses.count = earlier_misses;
    has_changed = merge_groups(&fusion);
  }
  has_changed = has_changed || (round <= MAX_ROUNDS_BEFORE_MATCHING && match_spaces(&fusion));
  if (!has_changed) {
    report_misses(&fusion);
  }
  return has_changed;
}

void pass_fuse(Pass *pass, Function *function) {
  if (function->is_entry) {
    copy_yielded_views(pass, function->body);
  }
  for (size_t round = 0; round < MAX_ROUNDS && run_round(pass, function, round); round++) {
    simplify_function(function, pass->scratch);
  }
}
