// heddle bench. Its output is YAML.
#include "support/text.h"
#include "tools/heddle/timing.h"
#include "tools/heddle/values/values.h"

static size_t total_bytes(const heddle_value *values, size_t count) {
  size_t bytes = 0;
  for (size_t i = 0; i < count; i++) {
    bytes += element_count(&values[i]) * element_bytes(&values[i]);
  }
  return bytes;
}

// What is on the device, which must be released whatever happens.
typedef struct {
  Job *job;
  const Call *call;
  heddle_value *arguments;
  heddle_value *results;
  heddle_value copied[2];
  size_t bytes;
  Microseconds calls;
  Microseconds copies;
  Text kernels;
} Trial;

static heddle_status call_once(void *data) {
  Trial *trial = data;
  const heddle_entry *entry = trial->call->entry;
  release_values(trial->results, entry->result_count);
  return heddle_call(trial->job->program, entry->name, trial->arguments, entry->parameter_count,
                     trial->results, entry->result_count);
}

static heddle_status copy_once(void *data) {
  Trial *trial = data;
  return heddle_value_copy(trial->job->context, &trial->copied[0], &trial->copied[1]);
}

static void time_kernels(Trial *trial) {
  Job *job = trial->job;
  heddle_timing timing;
  job_require(job, heddle_timing_start(job->context, true));
  job_require(job, call_once(trial));
  job_require(job, heddle_timing_stop(job->context, &timing));
  for (size_t i = 0; i < timing.kernel_count; i++) {
    const heddle_kernel_time *kernel = &timing.kernels[i];
    text_format(&trial->kernels, "  %s: %.1f us\n", kernel->name, 1e3 * kernel->milliseconds);
  }
}

static void run_trial(void *data) {
  Trial *trial = data;
  Job *job = trial->job;
  const heddle_entry *entry = trial->call->entry;
  if (!heddle_device_name(job->context)) {
    trap_raise(&job->trap, STATUS_REJECTED, NOWHERE, "timing needs a GPU or the simulator");
  }
  for (size_t i = 0; i < entry->parameter_count; i++) {
    upload_value(job, &trial->call->arguments[i], &trial->arguments[i]);
  }
  for (size_t i = 0; i < entry->result_count; i++) {
    trial->results[i].flags = entry->results[i].rank > 0 ? HEDDLE_ON_DEVICE : 0;
  }
  trial->calls = time_repeatedly(job, call_once, trial);
  time_kernels(trial);
  release_values(trial->arguments, entry->parameter_count);
  release_values(trial->results, entry->result_count);

  // A copy both reads and writes each of its bytes.
  int64_t half = (int64_t)trial->bytes / 2;
  heddle_value zeros = {.scalar = HEDDLE_U8,
                        .rank = 1,
                        .sizes = &half,
                        .data = arena_allocate(&job->arena, (size_t)half, 1)};
  upload_value(job, &zeros, &trial->copied[0]);
  trial->copied[1].flags = HEDDLE_ON_DEVICE;
  trial->copies = time_repeatedly(job, copy_once, trial);
}

void command_bench(Job *job) {
  Call call = call_entry(job);
  const heddle_entry *entry = call.entry;
  size_t bytes = total_bytes(call.arguments, entry->parameter_count) +
                 total_bytes(call.results, entry->result_count);
  Trial trial = {.job = job,
                 .call = &call,
                 .arguments = ARENA_ARRAY(&job->arena, heddle_value, entry->parameter_count),
                 .results = ARENA_ARRAY(&job->arena, heddle_value, entry->result_count),
                 .bytes = bytes,
                 .kernels.arena = &job->arena};
  Status status = trap_run(&job->trap, run_trial, &trial);
  release_values(trial.arguments, entry->parameter_count);
  release_values(trial.results, entry->result_count);
  release_values(trial.copied, COUNT_OF(trial.copied));
  if (status != STATUS_OK) {
    trap_raise_again(&job->trap);
  }
  Microseconds calls = trial.calls;
  Microseconds copies = trial.copies;

  FILE *stream = job_open_output(job, "-");
  bool is_simulated = heddle_device_is_simulated(job->context);
  if (is_simulated) {
    fputs("# These times are not speeds: they show only how long the simulation took.\n", stream);
  }
  fprintf(stream, "device: %s\n", heddle_device_name(job->context));
  fprintf(stream, "entry: %s\n", entry->name);
  fprintf(stream, "bytes: %zu # of the arguments and results\n", bytes);
  fprintf(stream, "median: %.1f us # of %d calls, from %.1f to %.1f\n", calls.median, TIMED_CALLS,
          calls.fastest, calls.slowest);
  fprintf(stream, "copy: %.1f us # the median of a copy that moves as many bytes\n", copies.median);
  if (!is_simulated) {
    fprintf(stream, "throughput: %.1f GB/s\n", (double)bytes / calls.median / 1e3);
  }
  fprintf(stream, "kernels: # in one more call, all launches of each\n%s",
          text_string(&trial.kernels));
}
