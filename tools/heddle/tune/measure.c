// Runs one setting on every sample: checks its results, and finds its cost.
#include "support/floats.h"
#include "support/text.h"
#include "tools/heddle/timing.h"
#include "tools/heddle/tune/tuner.h"
#include "tools/heddle/values/values.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

// Settings group a sum differently, so floats may differ by this share of their array's greatest
// magnitude.
static const double TOLERANCE = 1e-3;
static const double HALF_TOLERANCE = 5e-2;

void tuner_add_sample(Tuner *tuner, const heddle_value *arguments) {
  Job *job = tuner->job;
  Sample sample = {ARENA_ARRAY(&job->arena, heddle_value, tuner->entry.parameter_count),
                   ARENA_ARRAY(&job->arena, heddle_value, tuner->entry.result_count), 0};
  VECTOR_PUSH(&job->arena, &tuner->samples, sample);
  for (size_t i = 0; i < tuner->entry.parameter_count; i++) {
    upload_value(job, &arguments[i], &sample.arguments[i]);
  }
}

void tuner_release(Tuner *tuner) {
  for (size_t i = 0; i < tuner->samples.count; i++) {
    release_values(tuner->samples.at[i].arguments, tuner->entry.parameter_count);
    release_values(tuner->samples.at[i].expected, tuner->entry.result_count);
  }
  release_values(tuner->results, tuner->results ? tuner->entry.result_count : 0);
}

static double float_at(const heddle_value *value, size_t position) {
  uint64_t bits = 0;
  memcpy(&bits, (const char *)value->data + position * element_bytes(value), element_bytes(value));
  return float_to_double((Scalar)value->scalar, bits);
}

static bool floats_agree(const heddle_value *found, const heddle_value *expected) {
  double greatest = 0;
  for (size_t i = 0; i < element_count(expected); i++) {
    double magnitude = fabs(float_at(expected, i));
    greatest = isfinite(magnitude) ? fmax(greatest, magnitude) : greatest;
  }
  double slack = greatest * (element_bytes(expected) < sizeof(float) ? HALF_TOLERANCE : TOLERANCE);
  for (size_t i = 0; i < element_count(expected); i++) {
    double one = float_at(found, i);
    double other = float_at(expected, i);
    if (one != other && !(fabs(one - other) <= slack) && !(isnan(one) && isnan(other))) {
      return false;
    }
  }
  return true;
}

static bool values_agree(const heddle_value *found, const heddle_value *expected) {
  for (size_t axis = 0; axis < expected->rank; axis++) {
    if (found->sizes[axis] != expected->sizes[axis]) {
      return false;
    }
  }
  size_t bytes = element_count(expected) * element_bytes(expected);
  return bytes == 0 || memcmp(found->data, expected->data, bytes) == 0 ||
         (scalar_is((Scalar)expected->scalar, CLASS_FLOAT) && floats_agree(found, expected));
}

typedef struct {
  Tuner *tuner;
  const Sample *sample;
} SampleRun;

static heddle_status call_with(const SampleRun *run, heddle_value *results, bool stay_on_device) {
  const heddle_entry *entry = &run->tuner->entry;
  release_values(results, entry->result_count);
  for (size_t i = 0; i < entry->result_count; i++) {
    results[i].flags = stay_on_device && run->sample->expected[i].rank > 0 ? HEDDLE_ON_DEVICE : 0;
  }
  return heddle_call(run->tuner->job->program, entry->name, run->sample->arguments,
                     entry->parameter_count, results, entry->result_count);
}

static heddle_status call_for_timing(void *data) {
  const SampleRun *run = data;
  return call_with(run, run->tuner->results, true);
}

// Lists the kernels that a call launches, and returns its problem, if there is one.
static const char *check_sample(const SampleRun *run, Text *kernels) {
  Job *job = run->tuner->job;
  heddle_timing timing;
  job_require(job, heddle_timing_start(job->context, true));
  heddle_status status = call_with(run, run->tuner->results, false);
  const char *problem = NULL;
  if (status != HEDDLE_OK) {
    problem = arena_format(&job->arena, "%s", heddle_error_message(job->context));
  }
  job_require(job, heddle_timing_stop(job->context, &timing));
  for (size_t i = 0; i < timing.kernel_count; i++) {
    text_format(kernels, "%s %" PRIu64 " ", timing.kernels[i].name, timing.kernels[i].launches);
  }
  for (size_t i = 0; !problem && i < run->tuner->entry.result_count; i++) {
    if (!values_agree(&run->tuner->results[i], &run->sample->expected[i])) {
      problem = arena_format(&job->arena, "result %zu differs from that of the defaults", i + 1);
    }
  }
  return problem;
}

const char *tuner_probe(Tuner *tuner) {
  Text kernels = {.arena = &tuner->job->arena};
  const char *problem = NULL;
  for (size_t i = 0; !problem && i < tuner->samples.count; i++) {
    problem = check_sample(&(SampleRun){tuner, &tuner->samples.at[i]}, &kernels);
  }
  return text_string(&kernels);
}

TuningOutcome tuner_measure(Tuner *tuner) {
  Job *job = tuner->job;
  Text kernels = {.arena = &job->arena};
  TuningOutcome outcome = {0};
  for (size_t i = 0; !outcome.problem && i < tuner->samples.count; i++) {
    Sample *sample = &tuner->samples.at[i];
    SampleRun run = {tuner, sample};
    bool is_first = sample->default_cost == 0;
    if (is_first) {
      heddle_status status = call_with(&run, sample->expected, false);
      job->failed_at_run_time = status == HEDDLE_FAILED;
      job_require(job, status);
    }
    outcome.problem = check_sample(&run, &kernels);
    double cost = outcome.problem ? 0 : time_repeatedly(job, call_for_timing, &run).median;
    // A call that launches nothing may take no time.
    cost = fmax(cost, 1);
    sample->default_cost = is_first ? cost : sample->default_cost;
    outcome.cost += cost / sample->default_cost / (double)tuner->samples.count;
  }
  outcome.kernels = text_string(&kernels);
  return outcome;
}
