// The tuning values of a program that is already compiled.
#include "runtime/handles.h"

#include "support/spelling.h"
#include "support/tuning_file.h"

#include <string.h>

typedef struct {
  ProgramRequest base;
  const char *const **names;
  size_t *count;
} NamesRequest;

static void list_tuning_names(void *data) {
  NamesRequest *request = data;
  heddle_program *program = request->base.program;
  const char *const **names = request->names;
  size_t *count = request->count;
  REQUIRE_POINTER(program->context, names);
  REQUIRE_POINTER(program->context, count);
  Names known = program->provider->tuning_names(program);
  *names = known.at;
  *count = known.count;
}

heddle_status heddle_program_tuning_names(heddle_program *program, const char *const **names,
                                          size_t *count) {
  NamesRequest request = {.names = names, .count = count};
  return program_serve(program, &request.base, list_tuning_names);
}

typedef struct {
  ProgramRequest base;
  const char *name;
  int64_t value;
  int64_t *fallback;
} TuneRequest;

// Returns the program's own copy of the name, or null if it is from a file and is passed over.
static const char *find_name(ProgramRequest *request, const char *name, Location location) {
  heddle_program *program = request->program;
  Arena *scratch = &request->request.scratch;
  REQUIRE_POINTER(program->context, name);
  Names known = program->provider->tuning_names(program);
  for (size_t i = 0; i < known.count; i++) {
    if (strcmp(known.at[i], name) == 0) {
      return known.at[i];
    }
  }
  if (program_passes_over(request, name, location, known)) {
    return NULL;
  }
  trap_raise(scratch->trap, STATUS_REJECTED, location,
             "the program reads no tuning value '%s' at launch%s", name,
             known.count > 0 ? spelling_choices(scratch, name, known.at, known.count) : "");
}

static void tune(void *data) {
  TuneRequest *request = data;
  heddle_program *program = request->base.program;
  const char *name = find_name(&request->base, request->name, NOWHERE);
  residence_tune(&program->residence, &program->context->trap, name, request->value);
}

heddle_status heddle_program_tune(heddle_program *program, const char *name, int64_t value) {
  TuneRequest request = {.name = name, .value = value};
  return program_serve(program, &request.base, tune);
}

static void find_default(void *data) {
  TuneRequest *request = data;
  heddle_program *program = request->base.program;
  int64_t *value = request->fallback;
  REQUIRE_POINTER(program->context, value);
  *value =
      residence_default(&program->residence, find_name(&request->base, request->name, NOWHERE));
}

heddle_status heddle_program_tuning_default(heddle_program *program, const char *name,
                                            int64_t *value) {
  TuneRequest request = {.name = name, .fallback = value};
  return program_serve(program, &request.base, find_default);
}

typedef struct {
  ProgramRequest base;
  const char *file;
  const char *text;
  size_t length;
} TuneFileRequest;

// Returns whether the value is one that is fixed when compiling, in which case it is the program's.
static bool check_if_compiled(ProgramRequest *request, TuningPair pair) {
  Arena *scratch = &request->request.scratch;
  char *words = arena_format(scratch, "%s", request->program->settings);
  for (char *value; (value = strsep(&words, " "));) {
    if (strcmp(strsep(&value, "="), pair.name) != 0) {
      continue;
    }
    if (strcmp(value, pair.value) != 0) {
      trap_raise(
          scratch->trap, STATUS_REJECTED, pair.location,
          "%s is fixed when compiling, and the program has %s, not %s; compile it with this file",
          pair.name, value, pair.value);
    }
    return true;
  }
  return false;
}

// Nothing is set until the whole file has been checked.
static void tune_from_file(void *data) {
  TuneFileRequest *request = data;
  heddle_program *program = request->base.program;
  Arena *scratch = &request->base.request.scratch;
  const char *file = request->file;
  const char *text = request->text;
  REQUIRE_POINTER(program->context, file);
  REQUIRE_POINTER(program->context, text);
  TuningPairs pairs = tuning_file_read(scratch, file, text, request->length);
  program->provider->tuning_names(program);
  VECTOR(TuneRequest) changes = {0};
  for (size_t i = 0; i < pairs.count; i++) {
    TuningPair pair = pairs.at[i];
    if (check_if_compiled(&request->base, pair)) {
      continue;
    }
    TuneRequest change = {.name = find_name(&request->base, pair.name, pair.location)};
    if (!change.name) {
      continue;
    }
    if (!tuning_parse_count(pair.value, &change.value)) {
      trap_raise(scratch->trap, STATUS_REJECTED, pair.location,
                 "%s must be an integer that is not negative, not '%s'", pair.name, pair.value);
    }
    VECTOR_PUSH(scratch, &changes, change);
  }
  for (size_t i = 0; i < changes.count; i++) {
    residence_tune(&program->residence, scratch->trap, changes.at[i].name, changes.at[i].value);
  }
}

heddle_status heddle_program_parse_tuning(heddle_program *program, const char *file,
                                          const char *text, size_t length) {
  TuneFileRequest request = {.file = file, .text = text, .length = length};
  return program_serve(program, &request.base, tune_from_file);
}
