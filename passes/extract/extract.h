// Extraction as a function of one nest. It leaves the nest as it is, emits its replacement at the
// rewriter's cursor, and binds its results, so it can be run on one nest several times.
#ifndef HEDDLE_PASSES_EXTRACT_EXTRACT_H
#define HEDDLE_PASSES_EXTRACT_EXTRACT_H

#include "ir/rewrite.h"
#include "passes/common/pass.h"

// Distributes a segop that is in no other. Code that moves to the host goes through the rewriter's
// hook.
void extract_nest(Pass *pass, Rewriter *host, Op *root);

#endif
