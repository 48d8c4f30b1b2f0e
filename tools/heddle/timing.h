// Times work on the device, or has the simulator estimate it, for `bench`, `tune` and `explain`.
#ifndef HEDDLE_TOOLS_TIMING_H
#define HEDDLE_TOOLS_TIMING_H

#include "tools/heddle/job.h"

enum {
  TIMED_CALLS = 25
};

typedef struct {
  double fastest;
  double median;
  double slowest;
} Microseconds;

// The value of PTXSIM_TIMING, or null if it is unset or empty.
const char *timing_variable(void);
// Turns on the simulator's timing model, unless the user has turned it off. It must come before the
// device is opened, and means nothing to a GPU.
void ask_for_estimates(void);
bool times_are_estimates(Job *job);

// Times work that has just been done once. It is done a few more times to warm up, and then
// TIMED_CALLS times between device events. An estimate has no noise, and takes just one more.
Microseconds time_repeatedly(Job *job, heddle_status (*work)(void *data), void *data);

typedef struct {
  size_t bytes; // Of the arguments and results.
  Microseconds calls;
  heddle_timing one_call;
  bool is_estimated;
  const heddle_kernel_estimate *estimates; // If so, of the kernels of `one_call`.
} EntryTimes;

// Times repeated calls, whose arguments and results stay on the device. The lists are valid until
// timing next starts.
EntryTimes time_entry(Job *job, const heddle_entry *entry, const heddle_value *arguments);

// SIZE_MAX if there are too many to count.
size_t total_bytes(const heddle_value *values, size_t count);
// Scalars stay on the host, where an entry wants them.
void upload_value(Job *job, const heddle_value *value, heddle_value *copy);
void release_values(heddle_value *values, size_t count);

#endif
