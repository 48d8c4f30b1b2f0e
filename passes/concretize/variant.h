// The state of the `concretize` pass as it rewrites one entry. It has the key, and no sizes.
#ifndef HEDDLE_PASSES_CONCRETIZE_VARIANT_H
#define HEDDLE_PASSES_CONCRETIZE_VARIANT_H

#include "ir/rewrite.h"
#include "passes/concretize/analysis.h"

typedef struct {
  Arena *scratch;
  Builder *builder;
  Rewriter rewriter;
  ShapeAnalysis *analysis;
  const uint8_t *key;
  const Function *entry;
  Map literals; // From the expressions that the key shows to be 0 or 1, to those literals.
} Variant;

// views.c. Each either binds the op's results and returns true, or emits nothing and returns false.
bool concretize_reshape(Variant *variant, const Op *op);
bool concretize_expansion(Variant *variant, const Op *op);

// concretize.c

// The same array under sizes that the key shows to be its own.
Value *emit_known_shape(Builder *builder, Value *array, Values shape);
Value *emit_empty_array(Builder *builder, Scalar scalar, Values shape);

#endif
