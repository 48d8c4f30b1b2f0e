// Searches one tuning value at a time, and keeps each change that clearly pays.
#include "support/tuning_file.h"
#include "tools/heddle/tune/tuner.h"

#include <inttypes.h>
#include <string.h>

enum {
  // The candidates for a threshold are 0, and the powers of two up to 2^40.
  CANDIDATE_COUNT = 42,
};

// A smaller gain may be noise.
static const double MIN_GAIN = 0.02;

typedef struct {
  const char *name;
  const char *values[7]; // The default comes first, and null last.
  const char *kernel; // If not null, it matters only to the kernels that have this in their name.
} Setting;

static const Setting SETTINGS[] = {
    {"block_size", .values = {"auto", "64", "128", "256", "512", "1024"}},
    {"items_per_thread", .values = {"auto", "1", "2", "4", "8", "16"}},
    {"scan", .values = {"single-pass", "two-pass"}},
    {"totals_block_size", {"auto", "32", "128", "256", "512", "1024"}, "_scan_totals_"},
};

static bool is_chosen(const Tuner *tuner, const char *name) {
  for (size_t i = 0; i < tuner->choices.count; i++) {
    if (strcmp(tuner->choices.at[i].name, name) == 0) {
      return true;
    }
  }
  return false;
}

static TuningOutcome try_setting(Tuner *tuner, const char *name, const char *value) {
  TuningOutcome outcome = tuner_measure(tuner);
  if (outcome.problem) {
    fprintf(stderr, "  %s=%s: not used: %s\n", name, value, outcome.problem);
  } else {
    fprintf(stderr, "  %s=%s: %.2f\n", name, value, outcome.cost);
  }
  return outcome;
}

static bool beats(TuningOutcome outcome, TuningOutcome best) {
  return !outcome.problem && outcome.cost < best.cost * (1 - MIN_GAIN);
}

static void choose_value(Tuner *tuner, const char *name, const char *value) {
  fprintf(stderr, "chose %s=%s\n", name, value);
  Arena *arena = &tuner->job->arena;
  VECTOR_PUSH(arena, &tuner->choices, (Choice){arena_format(arena, "%s", name), value, false});
}

static const char *count_text(Tuner *tuner, int64_t count) {
  return arena_format(&tuner->job->arena, "%" PRId64, count);
}

static TuningOutcome try_count(Tuner *tuner, const char *name, int64_t count) {
  job_require(tuner->job, heddle_program_tune(tuner->job->program, name, count));
  return try_setting(tuner, name, count_text(tuner, count));
}

// Sets a launch-time value for the rest of the search. A negative count keeps the default.
static void settle_count(Tuner *tuner, const char *name, int64_t count) {
  job_require(tuner->job, heddle_program_tune(tuner->job->program, name, count));
  if (count >= 0) {
    choose_value(tuner, name, count_text(tuner, count));
  }
}

static void search_amount(Tuner *tuner, const char *name, int64_t fallback) {
  const int64_t counts[] = {fallback / 4, fallback / 2, fallback * 2, fallback * 4};
  int64_t chosen = -1;
  for (size_t i = 0; i < COUNT_OF(counts); i++) {
    TuningOutcome outcome = try_count(tuner, name, counts[i]);
    if (beats(outcome, tuner->best)) {
      tuner->best = outcome;
      chosen = counts[i];
    }
  }
  settle_count(tuner, name, chosen);
}

typedef struct {
  Tuner *tuner;
  const char *name;
  int64_t chosen;
} ThresholdSearch;

static int64_t candidate_value(int candidate) {
  return candidate == 0 ? 0 : INT64_C(1) << (candidate - 1);
}

static const char *kernels_at(ThresholdSearch *search, int candidate) {
  Job *job = search->tuner->job;
  job_require(job, heddle_program_tune(job->program, search->name, candidate_value(candidate)));
  return tuner_probe(search->tuner);
}

// Finds, by bisection, each candidate between `near` and `far` at which other kernels start to run.
// It times only those, and keeps the best. It goes outwards from `near`, so a threshold moves no
// further from its default than the samples call for.
static void bisect(ThresholdSearch *search, int near, const char *near_kernels, int far,
                   const char *far_kernels) {
  if (strcmp(near_kernels, far_kernels) == 0) {
    return;
  }
  int middle = (near + far) / 2;
  if (middle != near && middle != far) {
    const char *kernels = kernels_at(search, middle);
    bisect(search, near, near_kernels, middle, kernels);
    bisect(search, middle, kernels, far, far_kernels);
    return;
  }
  TuningOutcome outcome = try_count(search->tuner, search->name, candidate_value(far));
  if (beats(outcome, search->tuner->best)) {
    search->tuner->best = outcome;
    search->chosen = candidate_value(far);
  }
}

static void search_threshold(Tuner *tuner, const char *name, int64_t fallback) {
  ThresholdSearch search = {tuner, name, -1};
  const char *kernels = tuner->best.kernels;
  int above = 0;
  while (above < CANDIDATE_COUNT && candidate_value(above) < fallback) {
    above++;
  }
  if (above > 0) {
    bisect(&search, above, kernels, 0, kernels_at(&search, 0));
  }
  if (above < CANDIDATE_COUNT) {
    bisect(&search, above - 1, kernels, CANDIDATE_COUNT - 1,
           kernels_at(&search, CANDIDATE_COUNT - 1));
  }
  settle_count(tuner, name, search.chosen);
}

static Words launch_time_names(Tuner *tuner) {
  const char *const *names = NULL;
  size_t count = 0;
  job_require(tuner->job, heddle_program_tuning_names(tuner->job->program, &names, &count));
  return (Words){(const char **)names, count, 0};
}

// Whether the value is a number of blocks, and not a threshold.
static bool is_amount(const char *name) {
  return has_suffix(name, ".blocks");
}

// Searches either the amounts or the thresholds among the launch-time values. Names come in the
// order of the code, so a threshold is settled before those in the versions that it chooses
// between.
static void search_launch_time(Tuner *tuner, bool takes_amounts) {
  Words names = launch_time_names(tuner);
  for (size_t i = 0; i < names.count; i++) {
    const char *name = names.at[i];
    int64_t fallback = -1;
    job_require(tuner->job, heddle_program_tuning_default(tuner->job->program, name, &fallback));
    if (fallback < 0 || is_chosen(tuner, name) || is_amount(name) != takes_amounts ||
        strcmp(name, "heap_bytes") == 0) {
      continue;
    }
    (takes_amounts ? search_amount : search_threshold)(tuner, name, fallback);
  }
}

static bool is_launch_time(Tuner *tuner, const char *name) {
  Words names = launch_time_names(tuner);
  for (size_t i = 0; i < names.count; i++) {
    if (strcmp(names.at[i], name) == 0) {
      return true;
    }
  }
  return false;
}

bool choice_applies(Tuner *tuner, Choice choice) {
  for (size_t i = 0; i < COUNT_OF(SETTINGS); i++) {
    if (strcmp(SETTINGS[i].name, choice.name) == 0) {
      return true;
    }
  }
  return choice.is_given || is_launch_time(tuner, choice.name);
}

// Makes a new program with a changed setting, since a program keeps those that it was compiled
// with. If it cannot be compiled, the error comes again when it is called.
static void recompile(Tuner *tuner, const char *name, const char *value) {
  Job *job = tuner->job;
  job_require(job, heddle_set_tuning(job->context, name, value));
  job_reload_program(job);
  for (size_t i = 0; i < tuner->choices.count; i++) {
    int64_t count = 0;
    if (tuning_parse_count(tuner->choices.at[i].value, &count)) {
      heddle_program_tune(job->program, tuner->choices.at[i].name, count);
    }
  }
}

static void search_setting(Tuner *tuner, const Setting *setting) {
  const char *chosen = setting->values[0];
  for (const char *const *value = setting->values + 1; *value; value++) {
    recompile(tuner, setting->name, *value);
    TuningOutcome outcome = try_setting(tuner, setting->name, *value);
    if (beats(outcome, tuner->best)) {
      tuner->best = outcome;
      chosen = *value;
    }
  }
  recompile(tuner, setting->name, chosen);
  if (chosen != setting->values[0]) {
    choose_value(tuner, setting->name, chosen);
  }
}

void tuner_search(Tuner *tuner) {
  search_launch_time(tuner, false);
  for (size_t i = 0; i < COUNT_OF(SETTINGS); i++) {
    const char *kernel = SETTINGS[i].kernel;
    if (!is_chosen(tuner, SETTINGS[i].name) && (!kernel || strstr(tuner->best.kernels, kernel))) {
      search_setting(tuner, &SETTINGS[i]);
    }
  }
  // Only a call tells which amounts the last program reads.
  tuner_probe(tuner);
  search_launch_time(tuner, true);
}
