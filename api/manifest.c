// What a program's generic code holds, as YAML. docs/embedding/api.md describes the fields.
#include "api/program.h"

#include "support/text.h"

#include <string.h>

enum {
  MANIFEST_VERSION = 1
};

// Quoted always, since a plain name may be read as a number, a bool or null.
static void append_quoted(Text *text, const char *string) {
  text_append(text, "\"");
  for (const unsigned char *c = (const unsigned char *)string; *c; c++) {
    if (*c < ' ' || *c == 0x7F) {
      text_format(text, "\\x%02x", *c);
    } else {
      text_format(text, *c == '"' || *c == '\\' ? "\\%c" : "%c", *c);
    }
  }
  text_append(text, "\"");
}

static void begin_list(Text *text, const char *key, size_t count) {
  text_format(text, "%s:%s\n", key, count == 0 ? " []" : "");
}

static void write_binders(Text *text, const char *key, const heddle_binder *binders, size_t count) {
  begin_list(text, key, count);
  for (size_t i = 0; i < count; i++) {
    text_format(text, "      - {scalar: %s, rank: %zu, declaration: ",
                scalar_name((Scalar)binders[i].scalar), binders[i].rank);
    append_quoted(text, binders[i].declaration);
    text_append(text, "}\n");
  }
}

static void write_entries(Text *text, const heddle_program *program) {
  begin_list(text, "entries", program->entry_count);
  for (size_t i = 0; i < program->entry_count; i++) {
    const heddle_entry *entry = &program->entries[i];
    text_append(text, "  - name: ");
    append_quoted(text, entry->name);
    text_append(text, "\n");
    write_binders(text, "    parameters", entry->parameters, entry->parameter_count);
    write_binders(text, "    results", entry->results, entry->result_count);
  }
}

static void write_tuning(Text *text, const Settings *settings, const heddle_rt_tables *tables) {
  text_append(text, "tuning:\n  compile_time:\n");
  char *words = arena_format(text->arena, "%s", settings_describe(text->arena, settings));
  for (char *value; (value = strsep(&words, " "));) {
    const char *name = strsep(&value, "=");
    text_format(text, "    %s: %s\n", name, value);
  }
  begin_list(text, "  launch_time", tables->tuning_count);
  for (uint32_t i = 0; i < tables->tuning_count; i++) {
    text_append(text, "    - ");
    append_quoted(text, tables->tuning_names[i]);
    text_append(text, "\n");
  }
}

const char *program_manifest(ProgramRequest *request, Arena *arena) {
  heddle_program *program = request->program;
  Target target = program_target(program);
  const heddle_rt_tables *tables = backend_tables(backend_new(program_lower(request), target));
  Text text = {.arena = arena};
  text_format(&text, "manifest: %d\nheddle: \"%s\"\nabi: %d\narch: sm_%u\n", MANIFEST_VERSION,
              heddle_version(), HEDDLE_ABI_VERSION, target.architecture);
  write_entries(&text, program);
  begin_list(&text, "kernels", tables->kernel_count);
  for (uint32_t i = 0; i < tables->kernel_count; i++) {
    const heddle_rt_kernel *kernel = &tables->kernels[i];
    text_format(&text, "  - {name: %s, threads: %u, can_fail: %s}\n", kernel->name, kernel->threads,
                kernel->can_fail ? "true" : "false");
  }
  write_tuning(&text, program_settings(program), tables);
  return text_string(&text);
}
