#include "tools/heddle/timing.h"

#include "tools/heddle/values/values.h"

#include <stdlib.h>

enum {
  WARM_UP_CALLS = 3,
  ALL_CALLS = WARM_UP_CALLS + TIMED_CALLS,
};

const char *timing_variable(void) {
  const char *value = getenv("PTXSIM_TIMING");
  return value && *value ? value : NULL;
}

void ask_for_estimates(void) {
  setenv("PTXSIM_TIMING", "1", !timing_variable());
}

// The simulator may have been started earlier in the process, so the variable does not tell.
bool times_are_estimates(Job *job) {
  heddle_timing nothing;
  job_require(job, heddle_timing_start(job->context, false));
  job_require(job, heddle_timing_stop(job->context, &nothing));
  return heddle_timing_estimates(job->context, NULL);
}

static heddle_timing time_once(Job *job, heddle_status (*work)(void *data), void *data,
                               bool times_each_kernel) {
  heddle_timing timing;
  job_require(job, heddle_timing_start(job->context, times_each_kernel));
  job_require(job, work(data));
  job_require(job, heddle_timing_stop(job->context, &timing));
  return timing;
}

static Microseconds always(heddle_timing timing) {
  double time = 1e3 * timing.milliseconds;
  return (Microseconds){time, time, time};
}

static int compare_times(const void *first, const void *second) {
  double difference = *(const double *)first - *(const double *)second;
  return (difference > 0) - (difference < 0);
}

Microseconds time_repeatedly(Job *job, heddle_status (*work)(void *data), void *data) {
  if (times_are_estimates(job)) {
    return always(time_once(job, work, data, false));
  }
  double times[ALL_CALLS];
  for (size_t i = 0; i < ALL_CALLS; i++) {
    times[i] = 1e3 * time_once(job, work, data, false).milliseconds;
  }
  double *timed = times + WARM_UP_CALLS;
  qsort(timed, TIMED_CALLS, sizeof *timed, compare_times);
  return (Microseconds){timed[0], timed[TIMED_CALLS / 2], timed[TIMED_CALLS - 1]};
}

typedef struct {
  Job *job;
  const heddle_entry *entry;
  const heddle_value *given;
  // These are on the device, and must be released whatever happens.
  heddle_value *arguments;
  heddle_value *results;
  EntryTimes times;
} EntryTimer;

static heddle_status call_with(EntryTimer *timer, uint32_t array_flags) {
  const heddle_entry *entry = timer->entry;
  release_values(timer->results, entry->result_count);
  for (size_t i = 0; i < entry->result_count; i++) {
    timer->results[i].flags = entry->results[i].rank > 0 ? array_flags : 0;
  }
  return heddle_call(timer->job->program, entry->name, timer->arguments, entry->parameter_count,
                     timer->results, entry->result_count);
}

static heddle_status call_on_device(void *data) {
  return call_with(data, HEDDLE_ON_DEVICE);
}

static void time_calls(void *data) {
  EntryTimer *timer = data;
  Job *job = timer->job;
  const heddle_entry *entry = timer->entry;
  EntryTimes *times = &timer->times;
  for (size_t i = 0; i < entry->parameter_count; i++) {
    upload_value(job, &timer->given[i], &timer->arguments[i]);
  }
  // The first call brings its results to the host, so that it fails as that of `run` would.
  heddle_status status = call_with(timer, 0);
  job->failed_at_run_time = status == HEDDLE_FAILED;
  job_require(job, status);
  times->bytes = total_bytes(timer->given, entry->parameter_count) +
                 total_bytes(timer->results, entry->result_count);
  if (!times_are_estimates(job)) {
    times->calls = time_repeatedly(job, call_on_device, timer);
  }
  // Events add nothing to an estimate, so there this call gives the whole as well.
  times->one_call = time_once(job, call_on_device, timer, true);
  times->is_estimated = heddle_timing_estimates(job->context, &times->estimates);
  if (times->is_estimated) {
    times->calls = always(times->one_call);
  }
}

EntryTimes time_entry(Job *job, const heddle_entry *entry, const heddle_value *arguments) {
  EntryTimer timer = {.job = job,
                      .entry = entry,
                      .given = arguments,
                      .arguments = ARENA_ARRAY(&job->arena, heddle_value, entry->parameter_count),
                      .results = ARENA_ARRAY(&job->arena, heddle_value, entry->result_count)};
  Status status = trap_run(&job->trap, time_calls, &timer);
  release_values(timer.arguments, entry->parameter_count);
  release_values(timer.results, entry->result_count);
  if (status != STATUS_OK) {
    trap_raise_again(&job->trap);
  }
  return timer.times;
}

size_t total_bytes(const heddle_value *values, size_t count) {
  size_t bytes = 0;
  for (size_t i = 0; i < count; i++) {
    size_t more = 0;
    if (__builtin_mul_overflow(element_count(&values[i]), element_bytes(&values[i]), &more) ||
        __builtin_add_overflow(bytes, more, &bytes)) {
      return SIZE_MAX;
    }
  }
  return bytes;
}

void upload_value(Job *job, const heddle_value *value, heddle_value *copy) {
  copy->flags = value->rank > 0 ? HEDDLE_ON_DEVICE : 0;
  job_require(job, heddle_value_copy(job->context, value, copy));
}

void release_values(heddle_value *values, size_t count) {
  for (size_t i = 0; i < count; i++) {
    heddle_value_release(&values[i]);
  }
}
