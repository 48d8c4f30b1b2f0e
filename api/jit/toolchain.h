// What compiled code depends on besides its program.
#ifndef HEDDLE_API_JIT_TOOLCHAIN_H
#define HEDDLE_API_JIT_TOOLCHAIN_H

#include "backend/backend.h"
#include "ir/digest.h"
#include "passes/common/pass.h"

// Covers this build of heddle, LLVM's version, the settings, the architecture and the math library.
// Returns false if heddle was linked without a build ID, and so cannot be told from another build.
bool toolchain_digest(Arena *scratch, const Settings *settings, Target target, Digest *digest);

#endif
