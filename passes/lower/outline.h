// What the JIT needs of a launcher that `lower` has outlined and left for later.
#ifndef HEDDLE_PASSES_LOWER_OUTLINE_H
#define HEDDLE_PASSES_LOWER_OUTLINE_H

#include "ir/digest.h"
#include "kernels/settings.h"

// Kernels are named after the entry that first needs them, and after which of its device ops they
// serve, as in main_scan_3.
typedef struct {
  const char *entry;
  size_t number;
} KernelOrigin;

// A parallel op, and all that is known of the values that it uses. Its locations are relative.
typedef struct Outline {
  // Its parameters are the op's free values. It has the `open` of each accumulator that the op
  // contributes to, and then the op.
  Function *body;
  // The start of the launcher, at the kernel level. From the launcher's parameters, it yields the
  // words of each of those values and of each result.
  Function *signature;
  Digest digest; // Of those two.

  // The rest is set only for a launcher that is left for later.
  const char *name;
  KernelOrigin origin;
  bool can_fail;             // As far as can be told before it is lowered.
  uint32_t most_site_values; // No message of its checks has more.
} Outline;

// Fills an empty module with the launcher, as its entry, and the kernels. They are simplified and
// verified. The places of errors are relative.
void lower_outline(Module *module, const Outline *outline, const Settings *settings);

#endif
