// Reduces segments that overlap in memory or nearly do, as the windows of a pooling or a moving
// sum. Neighbouring threads take neighbouring segments, so their reads are close at each step:
//
//   segment = global_thread;
//   T own = neutral;
//   for (y < rows) for (x < columns) own = own op body(segment, y, x);      // a loop for each digit
//   totals[segment] = own;
#include "ir/analysis/digits.h"
#include "ir/walk.h"
#include "kernels/common/private_bins.h"
#include "kernels/reduce/reduction.h"

typedef struct {
  HostCode *host;
  AffineAnalysis affine;
  Value *segment; // The index along which segments are neighbours.
  Value *element;
  AffineReads reads; // Those that move with both.
} WindowSurvey;

static bool uses_index(const WindowSurvey *survey, Values values, Value *index) {
  return affine_motion(&survey->affine, values).uses &
         affine_motion(&survey->affine, VALUES(index)).uses;
}

// Returns whether the read shows that the segments are no windows.
static bool survey_read(Op *op, void *state) {
  WindowSurvey *survey = state;
  if (op->code != OP_INDEX || !uses_index(survey, op->operands, survey->segment) ||
      !uses_index(survey, op->operands, survey->element)) {
    return false;
  }
  Values leading = op->operands;
  AffineForm last = affine_form(&survey->affine, leading.at[--leading.count]);
  for (size_t i = 0; i < last.count; i++) {
    Value *variable = last.at[i].variable;
    if (variable && variable != survey->segment &&
        uses_index(survey, VALUES(variable), survey->segment)) {
      return true;
    }
  }
  VECTOR_PUSH(survey->host->arena, &survey->reads, (AffineRead){op, .last = last});
  return uses_index(survey, leading, survey->segment);
}

// It finds no reads unless all are of windows.
static WindowSurvey survey_windows(HostCode *host, const Reduction *reduction) {
  const Region *body = reduction->sweep.body;
  size_t rank = reduction->sweep.sizes.count;
  WindowSurvey survey = {host, affine_analyse(host->arena, body), body->parameters.at[rank - 2],
                         .element = body->parameters.at[rank - 1]};
  if (walk_region(body, survey_read, &survey)) {
    survey.reads.count = 0;
  }
  return survey;
}

bool segments_lie_side_by_side(HostCode *host, const Reduction *reduction) {
  WindowSurvey survey = survey_windows(host, reduction);
  for (size_t i = 0; i < survey.reads.count; i++) {
    if (affine_shifted_variable(survey.reads.at[i].last) != survey.segment) {
      return false;
    }
  }
  return survey.reads.count > 0 &&
         find_digits_of_multiple(host->arena, reduction->op).list.count > 1;
}

// A launcher is not told which product a size is, so the first digit gets what the others leave.
static Hosts digit_sizes(HostCode *host, const Reduction *reduction, const Digits *digits) {
  Hosts sizes = hosts_of(emit_digit_sizes(&host->lowering->rewriter, digits));
  Host others = max(host, product(host, hosts_drop(sizes, 1)), 1);
  sizes.at[0] = divide(host, reduction->length, others);
  return sizes;
}

Host segments_are_windows(HostCode *host, const Reduction *reduction) {
  WindowSurvey survey = survey_windows(host, reduction);
  if (survey.reads.count == 0 || reduction->sweep.results.count > 0) {
    return boolean(host, false);
  }
  Digits digits = find_digits_of_multiple(host->arena, reduction->op);
  Host holds = eq(host, product(host, digit_sizes(host, reduction, &digits)), reduction->length);
  for (size_t i = 0; i < survey.reads.count; i++) {
    AffineRead read = survey.reads.at[i];
    Host step =
        as_host(emit_affine_coefficient(&host->lowering->rewriter, read.last, survey.segment));
    size_t per_sector = SECTOR_BYTES / scalar_bytes(read.op->results.at[0]->type.scalar);
    holds = both(host, holds, lt(host, UNARY(host, OP_ABS, step), per_sector));
  }
  return holds;
}

// The loops over the digits after `indices`.
static Values reduce_digits(Kernel *k, const Digits *digits, Values segment, Values sizes,
                            Values indices, Values own) {
  Rewriter *rewriter = &k->lowering->rewriter;
  if (indices.count == digits->list.count) {
    Combiner combiner = combiner_of(k, k->op, false);
    Values element = combiner.neutral;
    ATTEMPT (k, may_fail_in_kernel(k->op->regions.at[0]), VAR(element)) {
      element = inline_at_digits(rewriter, k->op, digits, segment, sizes, indices);
    }
    return combine(combiner, own, element);
  }
  REPEAT (k, i, sizes.at[indices.count], VAR(own)) {
    own =
        reduce_digits(k, digits, segment, sizes, values_concat(k->arena, indices, VALUES(i)), own);
  }
  return own;
}

void reduce_windows(HostCode *host, const Reduction *reduction) {
  Digits digits = find_digits_of_multiple(host->arena, reduction->op);
  Hosts sizes = digit_sizes(host, reduction, &digits);
  uint32_t threads = block_size(host);
  Host blocks = divide_up(host, reduction->segments, threads);
  KERNEL (k, host, reduction->op, "reduce_windows", threads, blocks) {
    privatise_histograms(k);
    Value *segment = global_thread_id(k);
    IF (k, lt(k, segment, reduction->segments)) {
      Values indices = indices_at(k, hosts_leading(reduction->sweep.sizes), segment);
      Values own = combiner_of(k, k->op, false).neutral;
      own = reduce_digits(k, &digits, indices, imported_all(k, sizes), NO_VALUES, own);
      store_tuple(k, imported_pointers(k, reduction->totals), segment, own);
    }
  }
}
