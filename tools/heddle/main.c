// The heddle command: dispatch, error reports and the exit status.
#include "tools/heddle/excerpt.h"
#include "tools/heddle/job.h"

#include <string.h>

typedef struct {
  Job job;
  int word_count;
  char **words;
} CommandLine;

static void dispatch(Job *job) {
  switch (job->options.command) {
  case COMMAND_RUN:
    command_run(job);
    break;
  case COMMAND_COMPILE:
    if (option_given(&job->options, OPTION_SHAPES)) {
      command_precompile(job);
    } else {
      command_compile(job);
    }
    break;
  case COMMAND_CHECK:
    job_load_program(job);
    break;
  case COMMAND_OPT:
    command_opt(job);
    break;
  case COMMAND_EXPLAIN:
    command_explain(job);
    break;
  case COMMAND_BENCH:
    command_bench(job);
    break;
  case COMMAND_TUNE:
    command_tune(job);
    break;
  case COMMAND_NONE:
  case COMMAND_COUNT:
    break;
  }
}

static void work(void *data) {
  CommandLine *invocation = data;
  Job *job = &invocation->job;
  job->options = options_parse(&job->arena, invocation->word_count, invocation->words);
  if (option_given(&job->options, OPTION_HELP)) {
    print_help(job->options.command);
  } else if (option_given(&job->options, OPTION_VERSION)) {
    printf("heddle %s\n", heddle_version());
  } else {
    dispatch(job);
  }
  outputs_commit(&job->trap, &job->outputs);
}

static void quote_source(const Job *job, Location place) {
  // The last match, because the program and its arguments may both be called <stdin>.
  for (size_t i = job->sources.count; i-- > 0;) {
    if (strcmp(job->sources.at[i].name, place.file) == 0) {
      print_excerpt(stderr, &job->sources.at[i], place);
      return;
    }
  }
}

static void report_at(const Job *job, Location place, const char *kind, const char *message) {
  if (place.file && place.line > 0) {
    fprintf(stderr, "%s:%u:%u: %s: %s\n", place.file, place.line, place.column, kind, message);
  } else {
    fprintf(stderr, "%s: %s: %s\n", place.file ? place.file : "heddle", kind, message);
  }
  if (place.file) {
    quote_source(job, place);
  }
}

static void report_warnings(const Job *job) {
  heddle_warning warning;
  for (size_t i = 0; heddle_program_warning(job->program, i, &warning); i++) {
    heddle_location place = warning.location;
    report_at(job, (Location){place.file, place.line, place.column}, "warning", warning.message);
  }
}

static void report_error(const Job *job) {
  const Trap *trap = &job->trap;
  Location place = trap->location;
  if (!job->failed_at_run_time) {
    const char *kind = trap->status == STATUS_INTERNAL ? "internal error" : "error";
    report_at(job, place, kind, trap->message);
    return;
  }
  fprintf(stderr, "Error: %s\n", trap->message);
  if (place.file) {
    fprintf(stderr, "  at %s:%u:%u\n", place.file, place.line, place.column);
    quote_source(job, place);
  }
}

static int exit_status(Status status) {
  static const int STATUSES[] = {[STATUS_OK] = 0,
                                 [STATUS_FAILED] = 1,
                                 [STATUS_REJECTED] = 2,
                                 [STATUS_ENVIRONMENT] = 3,
                                 [STATUS_INTERNAL] = 3};
  return STATUSES[status];
}

int main(int word_count, char **words) {
  CommandLine invocation = {.word_count = word_count, .words = words};
  Job *job = &invocation.job;
  job->arena.trap = &job->trap;
  Status status = trap_run(&job->trap, work, &invocation);
  report_warnings(job);
  if (status != STATUS_OK) {
    report_error(job);
  }
  outputs_discard(&job->outputs);
  job_release_results(job);
  heddle_program_free(job->program);
  heddle_context_free(job->context);
  arena_free(&job->arena);
  return exit_status(status);
}
