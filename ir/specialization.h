// What an entry is being specialised for: what the `concretize` pass is told, and what it tells the
// lowering.
#ifndef HEDDLE_IR_SPECIALIZATION_H
#define HEDDLE_IR_SPECIALIZATION_H

#include "ir/ir.h"

enum {
  // Of an argument that is LAYOUT_ALIGNED.
  ALIGNMENT_BYTES = 16
};

typedef enum {
  LAYOUT_STRIDED,
  LAYOUT_DENSE,
  LAYOUT_ALIGNED // And dense.
} ArgumentLayout;

typedef struct Specialization {
  // The words of one call. The code depends only on their key, and is right for any that share it.
  const uint64_t *arguments;
  const ArgumentLayout *layouts; // One for each parameter, once the pass has run.
} Specialization;

static inline ArgumentLayout argument_layout(const Function *entry, const Value *parameter) {
  const Specialization *specialization = entry->specialization;
  return specialization && specialization->layouts ? specialization->layouts[parameter->position]
                                                   : LAYOUT_STRIDED;
}

#endif
