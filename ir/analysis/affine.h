// How the integers of a region, and so the positions that it reads, follow from the indices of its
// segops and loops. The analysis gives two views of a value.
//
// Its *affine form* is exact: a sum of terms, each a literal, times values from outside the region,
// times at most one *variable*. A variable is a value of the region that is not taken apart: an
// index, a quotient, a remainder, or anything that is not affine, such as an element that was read.
//
//   segmap(n, m) |i, j| {
//     p = add(mul(add(i, 1), w), j)      w*i + w + j
//     q = div(p, k)                      q
//     r = rem(p, k)                      r
//     s = sub(add(mul(q, k), r), j)      w*i + w, since k*q + r is p
//
// Its *motion* is a summary that any value has, affine or not: the indices that it moves with, and
// whether it moves far. Above, p moves by one with j and jumps with i, and so does r.
//
// The analysis visits each op once and bounds the size of a form, so it takes linear time.
#ifndef HEDDLE_IR_ANALYSIS_AFFINE_H
#define HEDDLE_IR_ANALYSIS_AFFINE_H

#include "ir/rewrite.h"

typedef struct {
  uint64_t scale;  // Never 0. Like the program's arithmetic, it wraps.
  Values factors;  // From outside the region, in order of creation.
  Value *variable; // Null in a term that is the same throughout the region.
} AffineTerm;

// No two terms have the same factors and variable. The form of 0 has no terms.
typedef VECTOR(AffineTerm) AffineForm;

// A bit for each index around a value, from the analysed region's inwards. A region's other
// parameters, such as what a loop carries, together count as one more index after its own. Indices
// beyond the 64th share the last bit.
typedef uint64_t IndexSet;

// The first two sets are certain. The last two are for estimates, and hold only what is known.
typedef struct {
  IndexSet uses;   // The value is computed from these, by operands or regions, but not by guards.
  IndexSet direct; // Those that reach it other than through an element that was read.
  IndexSet moves;  // Those of `uses` with which it changes, as a rule, from each step to the next.
  IndexSet jumps;  // Those of `moves` with which it changes by more than about one.
} Motion;

// Describes a region as it was when affine_analyse ran.
typedef struct {
  Map facts; // By value, for all that the region defines.
} AffineAnalysis;

AffineAnalysis affine_analyse(Arena *arena, const Region *region);

// Only i64 arithmetic is taken apart. Any other value of the region is a variable.
AffineForm affine_form(const AffineAnalysis *analysis, Value *value);
// The union of the values' motions.
Motion affine_motion(const AffineAnalysis *analysis, Values values);

// If the form is one variable plus what is the same throughout the region, that variable. Or null.
Value *affine_shifted_variable(AffineForm form);
// The variables that can be worked out from these positions, barring overflow: where one of them
// differs, so does a position. From w*i + j, where j counts up to w, those are i and j.
Values affine_recoverable(const AffineAnalysis *analysis, Values positions);
// Emits what the form multiplies a variable by, or for null the sum of its terms that have none.
Value *emit_affine_coefficient(Rewriter *rewriter, AffineForm form, const Value *variable);

// If these are the two parts of one division, so that quotient * divisor + remainder is its
// dividend: the quotient's op. Otherwise null. Either value may be null.
const Op *division_of_parts(const Value *quotient, const Value *remainder);

#endif
