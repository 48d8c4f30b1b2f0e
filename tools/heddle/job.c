#include "tools/heddle/job.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

void job_require(Job *job, heddle_status status) {
  if (status == HEDDLE_OK) {
    return;
  }
  heddle_location place = heddle_error_location(job->context);
  trap_raise(&job->trap, (Status)status, (Location){place.file, place.line, place.column}, "%s",
             heddle_error_message(job->context));
}

SourceFile job_read(Job *job, const char *path) {
  SourceFile source = read_source(&job->arena, path);
  VECTOR_PUSH(&job->arena, &job->sources, source);
  return source;
}

static void refuse_to_replace(Job *job, const char *input, const char *output) {
  if (strcmp(input, "-") != 0 && strcmp(output, "-") != 0 && is_same_file(input, output)) {
    trap_raise(&job->trap, STATUS_REJECTED, NOWHERE,
               "the output '%s' would replace an input; choose another name", output);
  }
}

// An ARG's file may be replaced, since a result can be the next run's argument.
FILE *job_open_output(Job *job, const char *path) {
  static const Option READERS[] = {OPTION_TUNING, OPTION_INPUT};
  refuse_to_replace(job, job->options.file, path);
  for (size_t i = 0; i < COUNT_OF(READERS); i++) {
    Words files = job->options.uses[READERS[i]];
    for (size_t k = 0; k < files.count; k++) {
      refuse_to_replace(job, files.at[k], path);
    }
  }
  return output_open(&job->arena, &job->outputs, path);
}

static void set_option(Job *job, const char *name, const char *value) {
  if (value) {
    job_require(job, heddle_set_option(job->context, name, value));
  }
}

static void apply_options(Job *job) {
  const Options *options = &job->options;
  set_option(job, "arch", option_value(options, OPTION_ARCH, NULL));
  set_option(job, "specialize", option_value(options, OPTION_SPECIALIZE, NULL));
  set_option(job, "variant-limit", option_value(options, OPTION_VARIANT_LIMIT, NULL));
  set_option(job, "deterministic", option_given(options, OPTION_DETERMINISTIC) ? "on" : NULL);
  set_option(job, "cache", option_given(options, OPTION_NO_CACHE) ? "off" : NULL);
}

// Applies the tuning files, and then --set, which overrides them.
static void apply_tuning(Job *job) {
  Words files = job->options.uses[OPTION_TUNING];
  for (size_t i = 0; i < files.count; i++) {
    SourceFile file = job_read(job, files.at[i]);
    job_require(job, heddle_parse_tuning(job->context, file.name, file.bytes, file.length));
  }
  Words settings = job->options.uses[OPTION_SET];
  for (size_t i = 0; i < settings.count; i++) {
    const char *setting = settings.at[i];
    const char *equals = strchr(setting, '=');
    if (!equals || equals == setting) {
      trap_raise(&job->trap, STATUS_REJECTED, NOWHERE, "--set takes NAME=VALUE, not '%s'", setting);
    }
    const char *name = arena_string(&job->arena, setting, (size_t)(equals - setting));
    job_require(job, heddle_set_tuning(job->context, name, equals + 1));
  }
}

static heddle_format choose_format(Job *job) {
  static const char *const FORMATS[] = {[HEDDLE_FORMAT_HED] = "hed",
                                        [HEDDLE_FORMAT_FUTHARK] = "futhark"};
  const char *file = job->options.file;
  const char *format = option_value(&job->options, OPTION_FORMAT, NULL);
  if (format) {
    return (heddle_format)choose(&job->arena, "format", format, FORMATS, COUNT_OF(FORMATS));
  }
  if (has_suffix(file, ".fut")) {
    trap_raise(&job->trap, STATUS_REJECTED, NOWHERE,
               "heddle reads Futhark's IR, not its source: run 'futhark dev --standard %s > "
               "%s_soacs', and pass that file",
               file, file);
  }
  return has_suffix(file, ".fut_soacs") ? HEDDLE_FORMAT_FUTHARK : HEDDLE_FORMAT_HED;
}

static void parse_program(Job *job) {
  heddle_format format = choose_format(job);
  SourceFile source = job->sources.at[0];
  job_require(job, heddle_program_parse(job->context, format, source.name, source.bytes,
                                        source.length, &job->program));
}

void job_load_program(Job *job) {
  job->context = heddle_context_new();
  if (!job->context) {
    trap_raise(&job->trap, STATUS_ENVIRONMENT, NOWHERE, "out of host memory");
  }
  apply_options(job);
  job_read(job, job->options.file);
  apply_tuning(job);
  job_reload_program(job);
}

void job_reload_program(Job *job) {
  heddle_program_free(job->program);
  parse_program(job);
  const char *entry = option_value(&job->options, OPTION_ENTRY, NULL);
  if (entry && job->options.command != COMMAND_RUN) {
    job_require(job, heddle_program_keep_entry(job->program, entry));
  }
}

void job_release_results(Job *job) {
  for (size_t i = 0; i < job->result_count; i++) {
    heddle_value_release(&job->results[i]);
  }
}

size_t job_parse_count(Job *job, const char *things, const char *text) {
  char *end = NULL;
  errno = 0;
  long count = strtol(text, &end, 10);
  if (errno != 0 || end == text || *end != '\0' || count < 0) {
    trap_raise(&job->trap, STATUS_REJECTED, NOWHERE, "expected a count of %s, not '%s'", things,
               text);
  }
  return (size_t)count;
}
