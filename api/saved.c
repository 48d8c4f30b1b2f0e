// Saving and loading. The code is encoded as api/code/binary.h says. Its attachment is a list of
// strings, each ending in a 0: the settings, and then the description of each entry.
#include "api/program.h"

#include "support/text.h"

#include <stdlib.h>
#include <string.h>

static void write_string(Text *text, const char *string) {
  text_append_bytes(text, string, strlen(string) + 1);
}

static void write_number(Text *text, size_t number) {
  write_string(text, arena_format(text->arena, "%zu", number));
}

static void write_binders(Text *text, const heddle_binder *binders, size_t count) {
  write_number(text, count);
  for (size_t i = 0; i < count; i++) {
    write_string(text, binders[i].declaration);
    write_number(text, binders[i].scalar);
    write_number(text, binders[i].rank);
  }
}

static Bytes describe_program(heddle_program *program, Arena *arena) {
  Text text = {.arena = arena};
  write_string(&text, settings_describe(arena, program_settings(program)));
  write_number(&text, program->entry_count);
  for (size_t i = 0; i < program->entry_count; i++) {
    const heddle_entry *entry = &program->entries[i];
    write_string(&text, entry->name);
    write_binders(&text, entry->parameters, entry->parameter_count);
    write_binders(&text, entry->results, entry->result_count);
  }
  return (Bytes){text.bytes, text.length};
}

typedef struct {
  ProgramRequest base;
  const void **saved;
  size_t *bytes;
} SaveRequest;

static Binary compile_everything(ProgramRequest *request) {
  Arena *scratch = &request->request.scratch;
  Target target = program_target(request->program);
  Backend *backend = backend_new(program_lower_with_sizes(request), target);
  Binary binary = {.architecture = target.architecture, .tables = *backend_tables(backend)};
  binary.host = backend_host_object(backend, scratch);
  binary.ptx = ARENA_ARRAY(scratch, const char *, binary.tables.kernel_count);
  for (uint32_t i = 0; i < binary.tables.kernel_count; i++) {
    binary.ptx[i] = backend_device_code(backend, scratch, (int)i, OUTPUT_PTX);
  }
  binary.attachment = describe_program(request->program, scratch);
  return binary;
}

static void save(void *data) {
  SaveRequest *request = data;
  heddle_program *program = request->base.program;
  const void **saved = request->saved;
  size_t *bytes = request->bytes;
  REQUIRE_POINTER(program->context, saved);
  REQUIRE_POINTER(program->context, bytes);
  Binary binary = compile_everything(&request->base);
  arena_free(&program->compilation->emitted);
  Bytes encoded = binary_encode(&program->compilation->emitted, &binary);
  *saved = encoded.at;
  *bytes = encoded.count;
}

heddle_status heddle_program_save(heddle_program *program, const void **saved, size_t *bytes) {
  SaveRequest request = {.saved = saved, .bytes = bytes};
  return program_serve(program, &request.base, save);
}

typedef struct {
  Arena *arena;
  const char *next;
  const char *end;
} Reader;

static const char *read_string(Reader *reader) {
  const char *string = reader->next;
  const char *last = memchr(string, '\0', (size_t)(reader->end - string));
  if (!last) {
    trap_raise(reader->arena->trap, STATUS_REJECTED, NOWHERE,
               "the compiled code does not describe its entries");
  }
  reader->next = last + 1;
  return string;
}

static size_t read_number(Reader *reader) {
  return strtoull(read_string(reader), NULL, 10);
}

static const heddle_binder *read_binders(Reader *reader, size_t *count) {
  *count = read_number(reader);
  heddle_binder *binders = ARENA_ARRAY(reader->arena, heddle_binder, *count);
  for (size_t i = 0; i < *count; i++) {
    binders[i].declaration = read_string(reader);
    binders[i].scalar = (heddle_scalar)read_number(reader);
    binders[i].rank = read_number(reader);
  }
  return binders;
}

static void read_entries(Reader *reader, heddle_program *program) {
  size_t count = read_number(reader);
  heddle_entry *entries = ARENA_ARRAY(reader->arena, heddle_entry, count);
  for (size_t i = 0; i < count; i++) {
    entries[i].name = read_string(reader);
    entries[i].parameters = read_binders(reader, &entries[i].parameter_count);
    entries[i].results = read_binders(reader, &entries[i].result_count);
  }
  program->entries = entries;
  program->entry_count = count;
}

static bool has_word(Arena *scratch, const char *words, const char *word) {
  const char *spaced = arena_format(scratch, " %s ", words);
  return strstr(spaced, arena_format(scratch, " %s ", word)) != NULL;
}

// Settings are described by words such as "scan=two-pass". Those that the context leaves at their
// defaults ask for nothing.
static void require_settings(Request *request, const char *compiled) {
  Arena *scratch = &request->scratch;
  const char *defaults = settings_describe(scratch, &(Settings){0});
  const Settings *settings = &compiler_of(request->context)->settings;
  char *wanted = arena_format(scratch, "%s", settings_describe(scratch, settings));
  for (const char *word; (word = strsep(&wanted, " "));) {
    if (!has_word(scratch, defaults, word) && !has_word(scratch, compiled, word)) {
      trap_raise(scratch->trap, STATUS_REJECTED, NOWHERE,
                 "the context asks for %s, but the program was compiled with %s", word, compiled);
    }
  }
}

typedef struct {
  NewProgramRequest base;
  Bytes saved;
} LoadRequest;

static void load(void *data) {
  LoadRequest *request = data;
  heddle_context *context = request->base.request.context;
  Compilation *compilation = request->base.program->compilation;
  Arena *arena = &compilation->module.arena;
  const void *saved = request->saved.at;
  REQUIRE_POINTER(context, saved);
  Binary binary = binary_decode(&request->base.request.scratch, request->saved);
  const char *attachment = arena_string(arena, binary.attachment.at, binary.attachment.count);
  Reader reader = {arena, attachment, attachment + binary.attachment.count};
  request->base.program->settings = read_string(&reader);
  require_settings(&request->base.request, request->base.program->settings);
  read_entries(&reader, request->base.program);
  compilation->is_loaded = true;
  compilation->code_architecture = binary.architecture;
  compilation->code = code_cache_decode(&context->trap, request->saved);

  static const heddle_rt_tables NO_TABLES = {0};
  compilation->tables = &NO_TABLES;
  if (binary.host.entry_count > 0) {
    CodeEntry *any = code_cache_entry(compilation->code, binary.host.entries[0].name);
    compilation->tables = code_generic(any, &context->trap)->tables;
  }
}

heddle_status heddle_program_load(heddle_context *context, const void *saved, size_t bytes,
                                  heddle_program **program) {
  LoadRequest request = {.saved = {saved, bytes}};
  return program_create(context, &request.base, program, load);
}
