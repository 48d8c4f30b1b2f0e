// The `lower` pass writes an entry's host code: its signature, the life of its arrays, and the
// calls of the launchers that run its parallel ops.
#ifndef HEDDLE_PASSES_LOWER_LOWER_H
#define HEDDLE_PASSES_LOWER_LOWER_H

#include "kernels/thread/statements.h"
#include "passes/lower/outline.h"

// What lasts while a module is lowered, and so is shared by its entries.
typedef struct {
  Module *module;
  const Settings *settings;
  Arena *arena;
  Dictionary names;     // Of functions.
  Dictionary launchers; // By the digest of the outline.
  Dictionary kernels;   // By digest.
  Map callee_digests;
  Map callees;          // The module's copies of scalar functions from elsewhere.
  Map outlined_callees; // The same for module->outlines.
  KernelOrigin last;    // The entry that is being lowered, and its latest op on the device.

  // One op at a time is lowered here, and all that that takes is freed afterwards.
  Module workshop;
  const Places *places; // What the relative locations in the workshop mean. It may be null.
  Arena simplifier_scratch;
} LowerPass;

// entry.c

// Calls work(pass, data) with a new pass, which is freed also if there is an error.
void run_lowering(Module *module, const Settings *settings,
                  void (*work)(LowerPass *pass, const void *data), const void *data);

// host.c

HostCode *host_code_begin(LowerPass *pass, Arena *arena, Builder builder);
LowerPass *pass_of(const HostCode *host);

// launch.c

// Lowers an op of an entry that runs on the device and returns true, or returns false for any
// other.
bool lower_on_device(HostCode *host, Op *op);
// Writes the code of a parallel op's launcher.
void launch_op(HostCode *host, Op *op);

// outline.c

// Runs a parallel op whose results have been allocated.
void call_launcher(HostCode *host, Op *op);

// share.c

// Makes finished host code launch the module's own kernels, and adds those that are new. Without an
// origin, each kernel gets a number of its own.
void share_kernels(LowerPass *pass, Function *host_code, const KernelOrigin *origin);
// A simplified copy of a kernel in the workshop, whose parameters are the `used` ones.
Function *trim_kernel(LowerPass *pass, Function *written, Values *used);
// Copies a function from the workshop to the module.
Function *add_lowered(LowerPass *pass, const Function *function);
void simplify_lowered(LowerPass *pass, Function *function);
// Counts one more op of the entry as running on the device.
KernelOrigin next_origin(LowerPass *pass);
// Gives a name that no function has yet, such as main_scan_3.
const char *new_function_name(LowerPass *pass, KernelOrigin origin, const char *kind);
// Keeps new functions from taking the names of this module's functions.
void reserve_names(LowerPass *pass, const Module *module);

// together.c

void lower_together(HostCode *host, const Op *together);

// trial.c

// For an `if` that is #[fallback].
void lower_with_fallback(Lowering *host, Op *branch);

#endif
