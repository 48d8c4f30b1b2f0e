// The `lower` pass writes an entry's host code: its signature, the life of its arrays, and the
// calls of kernels/ that launch its parallel ops.
#ifndef HEDDLE_PASSES_LOWER_LOWER_H
#define HEDDLE_PASSES_LOWER_LOWER_H

#include "kernels/thread/statements.h"

// host.c

HostCode *host_code_begin(Arena *arena, Builder builder, const Settings *settings);

// launch.c

// Lowers an op that runs on the device and returns true, or returns false for any other op.
bool lower_on_device(HostCode *host, Op *op);

// trial.c

// For an `if` that is #[fallback].
void lower_with_fallback(Lowering *host, Op *branch);

#endif
