// Several axes that a segop runs over as one. Such an axis has the product of their sizes, and the
// body splits its index into theirs, the *digits*, by quotients and remainders:
//
//   segreduce(n, c * h * w) |i, p| {
//     k = div(p, h * w)                      the digits of p are k, y and x,
//     r = rem(p, h * w)                      and they count to c, h and w
//     yield xs[i, k, div(r, w), rem(r, w)]
//   }
//
// That is ordinary code, so a pass need not know of digits. One that does can count them in nested
// loops, or put them in another order.
#ifndef HEDDLE_IR_ANALYSIS_DIGITS_H
#define HEDDLE_IR_ANALYSIS_DIGITS_H

#include "ir/rewrite.h"

// A size as a literal times other values.
typedef struct {
  int64_t scale;
  Values factors;
} SizeProduct;

// Takes apart the product of these sizes.
SizeProduct size_product(Arena *arena, Values sizes);
// Whether the divisor's scale and factors are among the dividend's, and what is then left.
bool size_product_divide(Arena *arena, SizeProduct dividend, SizeProduct divisor,
                         SizeProduct *quotient);
bool size_products_equal(Arena *arena, SizeProduct first, SizeProduct second);

// Whether all threads of the kernel around it have one value for it, which the host knows.
bool is_known_on_host(const Value *value);
// Whether it is a quotient or a remainder of an index, by a size that the host knows. That takes a
// thread only a few multiplications.
bool divides_index_by_size(const Op *op);

typedef struct {
  Value *index; // Null if the body has no use for it.
  SizeProduct size;
} Digit;

// A value of the body that is the number which some neighbouring digits spell.
typedef struct {
  Value *value;
  size_t first;
  size_t count;
} DigitGroup;

typedef struct {
  VECTOR(Digit) list;        // The most significant first.
  VECTOR(DigitGroup) groups; // The index itself, and all that it is split into.
} Digits;

// Of the last axis. An index that is not split is its own one digit.
Digits find_digits(Arena *arena, const Op *segop);
// The same for an axis whose size is taken to be a multiple of whatever the index is divided by.
// The first digit's size is then given as 0.
Digits find_digits_of_multiple(Arena *arena, const Op *segop);
// The index as one digit, whatever the body does with it.
Digits whole_index(Arena *arena, const Op *segop);

// Takes the sizes' factors through the rewriter.
Values emit_digit_sizes(Rewriter *rewriter, const Digits *digits);
// Rewrites the segop's body at the cursor, with no division for the digits, and returns its yields.
// `leading` are the indices along its other axes.
Values inline_at_digits(Rewriter *rewriter, const Op *segop, const Digits *digits, Values leading,
                        Values sizes, Values indices);

#endif
