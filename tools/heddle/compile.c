// heddle compile and heddle opt, the two commands that write code.
#include "tools/heddle/job.h"

#include <string.h>

static FILE *open_code_file(Job *job) {
  return job_open_output(job, option_value(&job->options, OPTION_OUTPUT, "-"));
}

static void write_code(Job *job, heddle_output output) {
  const char *text = NULL;
  job_require(job, heddle_program_emit(job->program, output, &text));
  report_remarks(job);
  fputs(text, open_code_file(job));
}

static void write_kernels(Job *job, heddle_output output, Words kernels) {
  FILE *stream = NULL;
  for (size_t i = 0; i < kernels.count; i++) {
    const char *text = NULL;
    job_require(job, heddle_program_emit_kernel(job->program, kernels.at[i], output, &text));
    stream = stream ? stream : open_code_file(job);
    fputs(text, stream);
  }
  report_remarks(job);
}

// The library is named after the last part of OUT.
static const char *library_name(Job *job, const char *stem) {
  const char *slash = strrchr(stem, '/');
  char *name = arena_format(&job->arena, "%s", slash ? slash + 1 : stem);
  for (char *c = name; *c; c++) {
    *c = (char)(*c == '-' || *c == '.' ? '_' : *c);
  }
  return name;
}

static FILE *open_library_file(Job *job, const char *stem, const char *suffix) {
  return job_open_output(job, arena_format(&job->arena, "%s%s", stem, suffix));
}

static void write_library(Job *job) {
  const char *stem = option_value(&job->options, OPTION_OUTPUT, "-");
  if (strcmp(stem, "-") == 0 || option_given(&job->options, OPTION_KERNEL)) {
    trap_raise(&job->trap, STATUS_REJECTED, NOWHERE,
               "'--emit lib' writes every kernel to OUT.o, beside OUT.h and OUT.yaml, so it needs "
               "-o OUT and takes no --kernel");
  }
  if (job->options.arguments.count > 0) {
    trap_raise(&job->trap, STATUS_REJECTED, NOWHERE,
               "'--emit lib' writes the generic code, so it takes no ARG");
  }
  job_load_program(job);
  run_passes(job, true);
  const void *object = NULL;
  size_t object_bytes = 0;
  const char *text = NULL;
  job_require(job, heddle_program_emit_library(job->program, library_name(job, stem), &object,
                                               &object_bytes, &text));
  fwrite(object, 1, object_bytes, open_library_file(job, stem, ".o"));
  fputs(text, open_library_file(job, stem, ".h"));
  job_require(job, heddle_program_emit(job->program, HEDDLE_OUTPUT_MANIFEST, &text));
  fputs(text, open_library_file(job, stem, ".yaml"));
  report_remarks(job);
}

void command_compile(Job *job) {
  static const char *const KINDS[] = {"ptx", "llvm", "lib"};
  static const heddle_output OUTPUTS[] = {HEDDLE_OUTPUT_PTX, HEDDLE_OUTPUT_LLVM};
  const char *word = option_value(&job->options, OPTION_EMIT, "ptx");
  size_t kind = choose(&job->arena, "output", word, KINDS, COUNT_OF(KINDS));
  if (kind >= COUNT_OF(OUTPUTS)) {
    write_library(job);
    return;
  }
  heddle_output output = OUTPUTS[kind];
  job_load_program(job);
  specialize_for_arguments(job);
  run_passes(job, true);
  if (option_given(&job->options, OPTION_KERNEL)) {
    write_kernels(job, output, job->options.uses[OPTION_KERNEL]);
  } else {
    write_code(job, output);
  }
}

void command_opt(Job *job) {
  if (option_given(&job->options, OPTION_PRINT_PASSES)) {
    for (size_t i = 0; heddle_pass_name(i); i++) {
      printf("%-14s %s\n", heddle_pass_name(i), heddle_pass_summary(i));
    }
  } else if (option_given(&job->options, OPTION_PRINT_PIPELINE)) {
    print_pipeline(job);
  } else {
    job_load_program(job);
    specialize_for_arguments(job);
    run_passes(job, false);
    write_code(job, HEDDLE_OUTPUT_IR);
  }
}
