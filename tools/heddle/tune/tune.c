// heddle tune. Progress goes to stderr, and the output is a tuning file.
#include "support/map.h"
#include "support/tuning_file.h"
#include "tools/heddle/made_up.h"
#include "tools/heddle/timing.h"
#include "tools/heddle/tune/tuner.h"

#include <string.h>

static const char RANKED_BY_MODEL[] =
    "Ranked by the simulator's estimates for an H100: tune again on the GPU that will run it.";

static void add_samples(Tuner *tuner, const heddle_entry *entry) {
  Job *job = tuner->job;
  Words files = job->options.uses[OPTION_INPUT];
  if (files.count == 0 || job->options.arguments.count > 0) {
    EntryCall call = {entry, read_arguments(job, entry)};
    tuner_add_sample(tuner, make_up_elements(job, call, stderr));
  }
  for (size_t i = 0; i < files.count; i++) {
    tuner_add_sample(tuner, read_arguments_from(job, entry, files.at[i]));
  }
}

// Of several values for a name, the last counts.
static void note_given_values(Tuner *tuner) {
  Arena *arena = &tuner->job->arena;
  Words given = tuner->job->options.uses[OPTION_SET];
  Dictionary seen = {.map.arena = arena};
  for (size_t i = given.count; i-- > 0;) {
    size_t length = strcspn(given.at[i], "=");
    if (!dictionary_get(&seen, given.at[i], length)) {
      dictionary_put(&seen, given.at[i], length, tuner);
      const char *name = arena_string(arena, given.at[i], length);
      VECTOR_PUSH(arena, &tuner->choices, (Choice){name, given.at[i] + length + 1, true});
    }
  }
}

static void write_quoted(FILE *stream, const char *text) {
  fputc('\'', stream);
  for (; *text; text++) {
    fprintf(stream, *text == '\'' ? "%c'" : "%c", *text);
  }
  fputc('\'', stream);
}

static void write_choices(Tuner *tuner, FILE *stream) {
  const heddle_context *context = tuner->job->context;
  if (heddle_device_is_simulated(context)) {
    fprintf(stream, "# %s\n", RANKED_BY_MODEL);
  }
  fprintf(stream, "version: %d\ndevice: ", TUNING_FILE_VERSION);
  write_quoted(stream, heddle_device_name(context));
  fputs("\ntuning:\n", stream);
  for (size_t i = 0; i < tuner->choices.count; i++) {
    Choice choice = tuner->choices.at[i];
    if (choice_applies(tuner, choice)) {
      fprintf(stream, "  %s: %s\n", choice.name, choice.value);
    }
  }
}

static void tune(void *data) {
  Tuner *tuner = data;
  Job *job = tuner->job;
  const char *name = option_value(&job->options, OPTION_ENTRY, "main");
  const heddle_entry *entry = NULL;
  job_require(job, heddle_program_entry(job->program, name, &entry));
  tuner->entry = *entry;
  tuner->entry.name = name;
  tuner->results = ARENA_ARRAY(&job->arena, heddle_value, entry->result_count);
  FILE *stream = job_open_output(job, option_value(&job->options, OPTION_OUTPUT, "-"));
  add_samples(tuner, entry);
  note_given_values(tuner);
  if (heddle_device_is_simulated(job->context)) {
    fprintf(stderr, "%s\n", RANKED_BY_MODEL);
  }
  tuner->best = tuner_measure(tuner);
  if (tuner->best.problem) {
    trap_raise(&job->trap, STATUS_FAILED, NOWHERE,
               "settings cannot be compared, since on a second call %s; try --deterministic",
               tuner->best.problem);
  }
  fputs("Each figure is a cost over that of the defaults.\n", stderr);
  tuner_search(tuner);
  fprintf(stderr, "best: %.2f\n", tuner->best.cost);
  write_choices(tuner, stream);
}

void command_tune(Job *job) {
  ask_for_estimates();
  job_load_program(job);
  job_open_device(job);
  if (!heddle_device_name(job->context)) {
    trap_raise(&job->trap, STATUS_REJECTED, NOWHERE, "tuning needs a GPU or the simulator");
  }
  if (heddle_device_is_simulated(job->context) && !times_are_estimates(job)) {
    trap_raise(&job->trap, STATUS_REJECTED, NOWHERE,
               "tuning on the simulator needs PTXSIM_TIMING=1");
  }
  Tuner tuner = {.job = job};
  Status status = trap_run(&job->trap, tune, &tuner);
  tuner_release(&tuner);
  if (status != STATUS_OK) {
    trap_raise_again(&job->trap);
  }
}
