// Runs a long entry on a stack of its own. Host code is not optimised, so its frame grows with the
// program, while the caller's thread may have a stack of any size.
#include "runtime/internal.h"

#include <sys/mman.h>
#include <ucontext.h>

enum {
  // For the driver, which compiles PTX on the stack that it is called on.
  SPARE_BYTES = 8 << 20,
  GUARD_BYTES = 64 << 10,
};

typedef struct {
  heddle_rt_call *call;
  heddle_rt_entry entry;
  const uint64_t *arguments;
  uint64_t *results;
  int32_t status;
} EntryRun;

// makecontext can pass its function only ints.
static void run_entry(unsigned high, unsigned low) {
  EntryRun *run = (EntryRun *)(((uintptr_t)high << 32) | low);
  run->status = run->entry(run->call, run->arguments, run->results);
}

static bool run_on(void *stack, size_t bytes, EntryRun *run) {
  ucontext_t caller;
  ucontext_t callee;
  if (mprotect(stack, GUARD_BYTES, PROT_NONE) != 0 || getcontext(&callee) != 0) {
    return false;
  }
  callee.uc_stack = (stack_t){.ss_sp = stack, .ss_size = bytes};
  callee.uc_link = &caller;
  uintptr_t address = (uintptr_t)run;
  makecontext(&callee, (void (*)(void))run_entry, 2, (unsigned)(address >> 32), (unsigned)address);
  return swapcontext(&caller, &callee) == 0;
}

int32_t heddle_rt_with_stack(heddle_rt_call *call, const uint64_t *arguments, uint64_t *results,
                             heddle_rt_entry entry, uint64_t bytes) {
  EntryRun run = {.call = call, .entry = entry, .arguments = arguments};
  run.results = results;
  bytes += SPARE_BYTES;
  void *stack = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                     MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE | MAP_STACK, -1, 0);
  bool has_run = stack != MAP_FAILED && run_on(stack, bytes, &run);
  if (stack != MAP_FAILED) {
    munmap(stack, bytes);
  }
  if (!has_run) {
    return status_of(runtime_fail(call->runtime, STATUS_ENVIRONMENT, NOWHERE,
                                  "out of host memory for the entry's stack"));
  }
  return run.status;
}
