// heddle run.
#include "heddle/variants.h"
#include "tools/heddle/job.h"
#include "tools/heddle/values/values.h"

#include <stdlib.h>

typedef enum {
  CHOICE_CUDA = HEDDLE_DEVICE_CUDA,
  CHOICE_SIMULATOR = HEDDLE_DEVICE_SIMULATOR,
  CHOICE_INTERPRETER = HEDDLE_DEVICE_INTERPRETER,
  CHOICE_AUTO
} DeviceOption;

static DeviceOption choose_device(Job *job) {
  static const char *const NAMES[] = {[CHOICE_CUDA] = "cuda",
                                      [CHOICE_SIMULATOR] = "sim",
                                      [CHOICE_INTERPRETER] = "interp",
                                      [CHOICE_AUTO] = "auto"};
  const char *variable = getenv("HEDDLE_DEVICE");
  const char *name =
      option_value(&job->options, OPTION_DEVICE, variable && *variable ? variable : "auto");
  return (DeviceOption)choose(&job->arena, "device", name, NAMES, COUNT_OF(NAMES));
}

void job_open_device(Job *job) {
  DeviceOption choice = choose_device(job);
  if (choice != CHOICE_AUTO) {
    job_require(job, heddle_context_open(job->context, (heddle_device)choice, 0, NULL));
    return;
  }
  const char *reason = "the driver is the simulator";
  if (heddle_context_open(job->context, HEDDLE_DEVICE_CUDA, 0, NULL) != HEDDLE_OK) {
    reason = arena_format(&job->arena, "%s", heddle_error_message(job->context));
    job_require(job, heddle_context_open(job->context, HEDDLE_DEVICE_SIMULATOR, 0, NULL));
  }
  if (heddle_device_is_simulated(job->context)) {
    fprintf(stderr, "heddle: no usable GPU, so running on the simulator: %s\n", reason);
  }
}

static void check_output_count(Job *job, const heddle_entry *entry) {
  size_t count = job->options.uses[OPTION_OUTPUT].count;
  if (count > 0 && count != entry->result_count) {
    trap_raise(&job->trap, STATUS_REJECTED, NOWHERE,
               "'%s' has %zu result%s, and needs one -o for each, not %zu", entry->name,
               entry->result_count, entry->result_count == 1 ? "" : "s", count);
  }
}

static void write_results(Job *job, const heddle_value *results, size_t count) {
  Words paths = job->options.uses[OPTION_OUTPUT];
  for (size_t i = 0; i < count; i++) {
    const char *path = paths.count > 0 ? paths.at[i] : "-";
    FILE *stream = job_open_output(job, path);
    if (has_suffix(path, ".npy")) {
      write_npy(&job->arena, stream, &results[i]);
    } else if (option_given(&job->options, OPTION_BINARY)) {
      write_binary(stream, &results[i]);
    } else {
      write_text(stream, &results[i]);
    }
  }
}

// Runs passes only if an option asks to see them, since a call compiles what it needs by itself.
// Launch-time tuning names are those of the generic code, and may belong to any entry.
static void prepare_program(Job *job, const char *name, const heddle_value *arguments, size_t count,
                            bool is_interpreted) {
  bool is_tuned = heddle_has_launch_tuning(job->context);
  if (!is_tuned && is_inspected(job)) {
    job_require(job, heddle_program_keep_entry(job->program, name));
    job_require(job, heddle_program_specialize(job->program, name, arguments, count));
  }
  run_passes(job, !is_interpreted);
  if (is_tuned || (is_inspected(job) && !is_interpreted)) {
    job_require(job, heddle_program_lower(job->program));
  }
  report_remarks(job);
}

static size_t count_calls(Job *job) {
  size_t calls = job_parse_count(job, "calls", option_value(&job->options, OPTION_REPEAT, "1"));
  if (calls == 0) {
    trap_raise(&job->trap, STATUS_REJECTED, NOWHERE, "--repeat must be at least 1");
  }
  return calls;
}

EntryCall prepare_call(Job *job) {
  DeviceOption device = choose_device(job);
  const char *name = option_value(&job->options, OPTION_ENTRY, "main");
  job_load_program(job);
  const heddle_entry *entry = NULL;
  job_require(job, heddle_program_entry(job->program, name, &entry));
  check_output_count(job, entry);
  const heddle_value *arguments = read_arguments(job, entry);
  prepare_program(job, name, arguments, entry->parameter_count, device == CHOICE_INTERPRETER);
  // Keeping one entry may move its description.
  job_require(job, heddle_program_entry(job->program, name, &entry));
  job_open_device(job);
  return (EntryCall){entry, arguments};
}

void command_run(Job *job) {
  size_t calls = count_calls(job);
  EntryCall call = prepare_call(job);
  const heddle_entry *entry = call.entry;
  job->results = ARENA_ARRAY(&job->arena, heddle_value, entry->result_count);
  job->result_count = entry->result_count;
  for (size_t i = 0; i < calls; i++) {
    job_release_results(job);
    heddle_status status = heddle_call(job->program, entry->name, call.arguments,
                                       entry->parameter_count, job->results, job->result_count);
    job->failed_at_run_time = status == HEDDLE_FAILED;
    job_require(job, status);
  }
  write_results(job, job->results, job->result_count);
}
