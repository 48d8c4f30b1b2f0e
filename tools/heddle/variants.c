// Variants: choosing one to inspect, and compiling some ahead.
#include "heddle/variants.h"
#include "tools/heddle/job.h"

EntryCall specialize_for_arguments(Job *job) {
  if (job->options.arguments.count == 0 && !option_given(&job->options, OPTION_DEVICE)) {
    return (EntryCall){0};
  }
  const char *name = option_value(&job->options, OPTION_ENTRY, "main");
  const heddle_entry *entry = NULL;
  job_require(job, heddle_program_keep_entry(job->program, name));
  job_require(job, heddle_program_entry(job->program, name, &entry));
  const heddle_value *arguments = read_arguments(job, entry);
  job_require(job,
              heddle_program_specialize(job->program, name, arguments, entry->parameter_count));
  return (EntryCall){entry, arguments};
}

void print_decision(const char *label, const heddle_remark *decision) {
  printf("%s", label);
  if (decision->location.file) {
    printf("line %u: ", decision->location.line);
  }
  puts(decision->message);
}

static void list_variants(Job *job, const char *entry) {
  heddle_variant variant;
  for (size_t i = 0; heddle_program_variant(job->program, entry, i, &variant); i++) {
    const char *name =
        variant.is_generic ? "generic code" : arena_format(&job->arena, "variant %zu", i + 1);
    printf("%s, %s (%s)\n", entry, name, variant.compilations > 0 ? "compiled" : "from the cache");
    print_decision("  because of ", &variant.cause);
    for (size_t k = 0; k < variant.decision_count; k++) {
      print_decision("  ", &variant.decisions[k]);
    }
  }
}

void command_precompile(Job *job) {
  const Options *options = &job->options;
  if (options->arguments.count > 0 || option_given(options, OPTION_OUTPUT) ||
      option_given(options, OPTION_EMIT) || option_given(options, OPTION_KERNEL) ||
      is_inspected(job)) {
    trap_raise(&job->trap, STATUS_REJECTED, NOWHERE,
               "'--shapes' writes only to the disk cache, so it takes no ARG, -o, --emit or "
               "--kernel, and no option that inspects passes");
  }
  job_load_program(job);
  Words files = job->options.uses[OPTION_SHAPES];
  for (size_t i = 0; i < files.count; i++) {
    SourceFile list = job_read(job, files.at[i]);
    job_require(job,
                heddle_program_precompile_list(job->program, list.name, list.bytes, list.length));
  }
  for (size_t i = 0; heddle_program_entry_at(job->program, i); i++) {
    list_variants(job, heddle_program_entry_at(job->program, i)->name);
  }
}
