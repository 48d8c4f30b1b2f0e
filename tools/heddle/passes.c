// Choosing passes, and running them one at a time to print, verify, count and time in between.
#include "tools/heddle/job.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

static void append_default_pipeline(Job *job, Words *passes) {
  for (size_t i = 0; heddle_pipeline_pass(i); i++) {
    VECTOR_PUSH(&job->arena, passes, heddle_pipeline_pass(i));
  }
}

static const char *known_pass(Job *job, const char *name, size_t length) {
  Words names = {0};
  for (size_t i = 0; heddle_pass_name(i); i++) {
    VECTOR_PUSH(&job->arena, &names, heddle_pass_name(i));
  }
  const char *word = arena_string(&job->arena, name, length);
  choose(&job->arena, "pass", word, names.at, names.count);
  return word;
}

// The passes that every use of an option names, in order.
static Words listed_passes(Job *job, Option option) {
  static const char DEFAULT[] = "default";
  Words uses = job->options.uses[option];
  Words passes = {0};
  for (size_t i = 0; i < uses.count; i++) {
    for (const char *at = uses.at[i]; *(at += strspn(at, ", "));) {
      size_t length = strcspn(at, ", ");
      if (length == strlen(DEFAULT) && strncmp(at, DEFAULT, length) == 0) {
        append_default_pipeline(job, &passes);
      } else {
        VECTOR_PUSH(&job->arena, &passes, known_pass(job, at, length));
      }
      at += length;
    }
  }
  return passes;
}

// How many passes there are up to and including the one that "NAME" or "NAME,N" means.
static size_t count_through(Job *job, Words passes, const char *place) {
  size_t length = strcspn(place, ",");
  const char *name = known_pass(job, place, length);
  size_t wanted = place[length] ? job_parse_count(job, "passes", place + length + 1) : 1;
  size_t seen = 0;
  for (size_t i = 0; i < passes.count; i++) {
    if (strcmp(passes.at[i], name) == 0 && ++seen == wanted) {
      return i + 1;
    }
  }
  trap_raise(&job->trap, STATUS_REJECTED, NOWHERE, "'%s' is not among the passes that run", place);
}

static Words chosen_passes(Job *job) {
  const Options *options = &job->options;
  Words passes = listed_passes(job, OPTION_PASSES);
  if (!option_given(options, OPTION_PASSES)) {
    append_default_pipeline(job, &passes);
  }
  const char *start_after = option_value(options, OPTION_START_AFTER, NULL);
  const char *stop_after = option_value(options, OPTION_STOP_AFTER, NULL);
  const char *limit = option_value(options, OPTION_BISECT_LIMIT, NULL);
  size_t start = start_after ? count_through(job, passes, start_after) : 0;
  size_t stop = stop_after ? count_through(job, passes, stop_after) : passes.count;
  if (stop < start) {
    trap_raise(&job->trap, STATUS_REJECTED, NOWHERE, "--stop-after comes before --start-after");
  }
  size_t most = limit ? job_parse_count(job, "passes", limit) : passes.count;
  Words chosen = {0};
  for (size_t i = 0; i < passes.count && chosen.count < most; i++) {
    if (i >= start && i < stop) {
      VECTOR_PUSH(&job->arena, &chosen, passes.at[i]);
    }
  }
  return chosen;
}

void print_pipeline(Job *job) {
  Words passes = chosen_passes(job);
  for (size_t i = 0; i < passes.count; i++) {
    printf("%s%s", i > 0 ? "," : "", passes.at[i]);
  }
  putchar('\n');
}

static bool any_given(const Options *options, Option first, Option last) {
  for (Option option = first; option <= last; option++) {
    if (option_given(options, option)) {
      return true;
    }
  }
  return false;
}

static bool contains(Words words, const char *word) {
  for (size_t i = 0; i < words.count; i++) {
    if (strcmp(words.at[i], word) == 0) {
      return true;
    }
  }
  return false;
}

static const char *current_text(Job *job) {
  const char *text = NULL;
  job_require(job, heddle_program_emit(job->program, HEDDLE_OUTPUT_IR, &text));
  return text;
}

// The heading is a comment, so that every dump parses again.
static void dump(Job *job, const char *when, const char *pass) {
  fprintf(stderr, "// IR %s %s\n%s", when, pass, current_text(job));
}

static double milliseconds_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static void require_of_pass(Job *job, const char *pass, heddle_status status) {
  if (status == HEDDLE_INTERNAL) {
    fprintf(stderr, "heddle: the fault was found in or after the pass '%s'\n", pass);
  }
  job_require(job, status);
}

typedef struct {
  const char *pass;
  double milliseconds;
  size_t op_count;
} PassMeasurement;

static PassMeasurement run_pass(Job *job, const char *pass, bool is_last) {
  const Options *options = &job->options;
  if (option_given(options, OPTION_PRINT_BEFORE_ALL) ||
      contains(listed_passes(job, OPTION_PRINT_BEFORE), pass)) {
    dump(job, "before", pass);
  }
  const char *before = option_given(options, OPTION_PRINT_CHANGED)
                           ? arena_format(&job->arena, "%s", current_text(job))
                           : NULL;
  double start = milliseconds_now();
  require_of_pass(job, pass, heddle_program_run_pass(job->program, pass));
  double milliseconds = milliseconds_now() - start;
  if (option_given(options, OPTION_PRINT_AFTER_ALL) ||
      contains(listed_passes(job, OPTION_PRINT_AFTER), pass) ||
      (before && strcmp(before, current_text(job)) != 0)) {
    dump(job, "after", pass);
  }
  if (is_last || option_given(options, OPTION_VERIFY_EACH)) {
    require_of_pass(job, pass, heddle_program_verify(job->program));
  }
  return (PassMeasurement){pass, milliseconds, heddle_program_op_count(job->program)};
}

static void print_times(const PassMeasurement *measurements, size_t count) {
  double total = 0;
  for (size_t i = 0; i < count; i++) {
    fprintf(stderr, "%10.3f ms  %s\n", measurements[i].milliseconds, measurements[i].pass);
    total += measurements[i].milliseconds;
  }
  fprintf(stderr, "%10.3f ms  total\n", total);
}

static void print_op_counts(size_t at_first, const PassMeasurement *measurements, size_t count) {
  fprintf(stderr, "%10zu ops as parsed\n", at_first);
  for (size_t i = 0; i < count; i++) {
    fprintf(stderr, "%10zu ops after %s\n", measurements[i].op_count, measurements[i].pass);
  }
}

bool is_inspected(const Job *job) {
  return any_given(&job->options, OPTION_PASSES, OPTION_REMARKS_OUTPUT);
}

void run_passes(Job *job, bool will_be_lowered) {
  const Options *options = &job->options;
  bool is_watched = will_be_lowered && any_given(options, OPTION_VERIFY_EACH, OPTION_STATS);
  if (!is_watched && !any_given(options, OPTION_PASSES, OPTION_BISECT_LIMIT)) {
    if (any_given(options, OPTION_PRINT_BEFORE, OPTION_TIME_PASSES)) {
      trap_raise(&job->trap, STATUS_REJECTED, NOWHERE,
                 "no pass runs, so there is none to print or time; choose some with --passes or "
                 "--stop-after");
    }
    return;
  }
  Words passes = chosen_passes(job);
  size_t op_count = heddle_program_op_count(job->program);
  PassMeasurement *measurements = ARENA_ARRAY(&job->arena, PassMeasurement, passes.count);
  for (size_t i = 0; i < passes.count; i++) {
    measurements[i] = run_pass(job, passes.at[i], i + 1 == passes.count);
  }
  if (option_given(options, OPTION_TIME_PASSES)) {
    print_times(measurements, passes.count);
  }
  if (option_given(options, OPTION_STATS)) {
    print_op_counts(op_count, measurements, passes.count);
  }
}
