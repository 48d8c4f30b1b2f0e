// Runs a module that is already at the kernel level on the simulator, for the program generator and
// for tests of the backend. Errors are raised on the trap that the device was opened with; after
// one, every object is still usable, and must still be freed.
#ifndef HEDDLE_TOOLS_GENERATE_EXECUTE_H
#define HEDDLE_TOOLS_GENERATE_EXECUTE_H

#include "ir/interpret.h"

typedef struct Device Device;
typedef struct Executable Executable;

// Takes the path of the simulator's library.
Device *device_open(Trap *trap, const char *simulator);
void device_close(Device *device);
// The simulator's span_instructions so far, in this process.
uint64_t device_span(const Device *device);

// It lives in the module's arena. A null `math_library` is searched for.
Executable *executable_new(Device *device, Module *module, const char *math_library);
void executable_free(Executable *executable);

// The kernel level no longer knows an entry's types, so the caller supplies them: the arguments
// have the right scalar types and ranks, and `scalar` and `rank` are filled in for each result.
typedef struct {
  const char *entry;
  const HostValue *arguments;
  size_t argument_count;
  HostValue *results;
  size_t result_count;
} SimulatedCall;

// Fills in the results' sizes and data, from `arena`. A failed check raises STATUS_FAILED.
void executable_call(Executable *executable, Arena *arena, const SimulatedCall *invocation);

#endif
