// Writes a program as a lit test: its arguments, and the results that its source gives.
#include "tools/generate/check.h"

#include "api/reference.h"
#include "support/text.h"
#include "tools/generate/span.h"
#include "tools/heddle/values/values.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
  Arena *arena;
  const Function *entry;
  const HostValue *arguments;
  HostValue *results;
} ReferenceCall;

static void call_interpreter(void *data) {
  ReferenceCall *call = data;
  reference_run(call->arena, call->entry, call->arguments, call->results);
}

// A wide program's results are too many to list, so its test runs the interpreter for them.
static void write_span_test(FILE *stream, const ReferenceCall *call, const Program *program,
                            const char *settings) {
  IdealCost cost = interpret_and_count(call->arena, call->entry, call->arguments, call->results);
  fprintf(stream, "\n// RUN: %%stats %%s%s", settings);
  for (size_t i = 0; i < SIZE_COUNT; i++) {
    fprintf(stream, " %" PRId64, program->sizes[i]);
  }
  fprintf(stream, " -- 'span_instructions <= %" PRIu64 "'\n", span_bound(cost));
}

static void write_values(FILE *stream, const char *before, const char *after,
                         const HostValue *values, size_t count) {
  for (size_t i = 0; i < count; i++) {
    heddle_value value = {.scalar = (heddle_scalar)values[i].scalar,
                          .rank = values[i].rank,
                          .sizes = values[i].sizes,
                          .data = values[i].data};
    char *line = NULL;
    size_t length = 0;
    FILE *memory = open_memstream(&line, &length);
    if (memory) {
      write_text(memory, &value);
      fclose(memory);
      fprintf(stream, "%s%.*s%s", before, (int)length - 1, line, after);
    }
    free(line);
  }
}

static const char *describe_settings(Arena *arena, Settings settings, const Verdict *verdict) {
  Text text = {.arena = arena};
  text_append(&text, verdict ? verdict->tuned : "");
  if (settings.scan == SCAN_TWO_PASS) {
    text_append(&text, " --set scan=two-pass");
  }
  if (settings.versions != VERSIONS_ALL) {
    text_format(&text, " --set versions=%s", versions_name(settings.versions));
  }
  if (settings.block_size > 0) {
    text_format(&text, " --set block_size=%" PRIu32, settings.block_size);
  }
  if (settings.items_per_thread > 0) {
    text_format(&text, " --set items_per_thread=%" PRIu32, settings.items_per_thread);
  }
  if (settings.never_contracts) {
    text_append(&text, " --set contract=off");
  }
  if (settings.deterministic) {
    text_append(&text, " --deterministic");
  }
  return text_string(&text);
}

static void write_unpinned(FILE *stream, const char *text) {
  static const char mark[] = PINNED " ";
  for (const char *next = NULL; (next = strstr(text, mark)); text = next + strlen(mark)) {
    fwrite(text, 1, (size_t)(next - text), stream);
  }
  fputs(text, stream);
}

static void write_result_test(FILE *stream, ReferenceCall *call, const char *settings) {
  Trap *trap = call->arena->trap;
  bool succeeds = trap_run(trap, call_interpreter, call) == STATUS_OK;
  fprintf(stream, "\n// RUN: %s %%s%s", succeeds ? "%run" : "%fails CHECK", settings);
  write_values(stream, " \\\n// RUN:   '", "'", call->arguments,
               call->entry->body->parameters.count);
  if (succeeds) {
    fputs(" | FileCheck %s\n", stream);
    write_values(stream, "// CHECK{LITERAL}: ", "\n", call->results, call->entry->results.count);
  } else {
    fprintf(stream, "\n// CHECK: %s\n", trap->message);
  }
}

void program_write_test(FILE *stream, Arena *arena, const Program *program,
                        const Verdict *verdict) {
  Module module;
  module_init(&module, arena->trap);
  const Function *entry = program_parse(program, &module);
  ReferenceCall call = {arena, entry, program_arguments(arena, program, entry),
                        ARENA_ARRAY(arena, HostValue, entry->results.count)};
  const char *settings = describe_settings(arena, program->settings, verdict);
  if (!program_is_specialized(program)) {
    settings = arena_format(arena, "%s --specialize off", settings);
  }
  fprintf(stream, "// Seed %" PRIu64 ".", program->seed);
  if (verdict) {
    fprintf(stream, " In %s: %s", verdict->checkpoint, verdict->detail);
  }
  if (verdict && verdict->passes > 0 && strcmp(verdict->checkpoint, CHECKPOINT_SIMULATOR) != 0) {
    fprintf(stream, "\n// RUN: heddle opt %%s --opt-bisect-limit %zu --verify-each%s",
            verdict->passes, settings);
    write_values(stream, " \\\n// RUN:   '", "'", call.arguments, entry->body->parameters.count);
  }
  if (program->is_wide) {
    write_span_test(stream, &call, program, settings);
  } else {
    write_result_test(stream, &call, settings);
  }
  write_unpinned(stream, program->text);
  module_free(&module);
}
