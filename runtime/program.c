// What every program can do, wherever its code comes from: list its entries and warnings.
#include "runtime/handles.h"

#include "support/spelling.h"

#include <stdlib.h>
#include <string.h>

void heddle_program_free(heddle_program *program) {
  if (!program) {
    return;
  }
  residence_free(&program->residence, program->context->runtime);
  if (program->provider->free) {
    program->provider->free(program);
  }
  arena_free(&program->arena);
  heddle_context_free(program->context);
  free(program);
}

static bool are_data(const heddle_binder *binders, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (binders[i].scalar > HEDDLE_F64) {
      return false;
    }
  }
  return true;
}

static _Noreturn void reject_entry_name(ProgramRequest *request, const char *name) {
  Arena *scratch = &request->request.scratch;
  size_t count = request->program->entry_count;
  const char **names = ARENA_ARRAY(scratch, const char *, count);
  for (size_t i = 0; i < count; i++) {
    names[i] = request->program->entries[i].name;
  }
  trap_raise(scratch->trap, STATUS_REJECTED, NOWHERE, "the program has no entry '%s'%s", name,
             count > 0 ? spelling_choices(scratch, name, names, count) : ", nor any other");
}

const heddle_entry *program_find_entry(ProgramRequest *request, const char *name) {
  const heddle_program *program = request->program;
  REQUIRE_POINTER(program->context, name);
  for (size_t i = 0; i < program->entry_count; i++) {
    const heddle_entry *entry = &program->entries[i];
    if (strcmp(entry->name, name) != 0) {
      continue;
    }
    if (!are_data(entry->parameters, entry->parameter_count) ||
        !are_data(entry->results, entry->result_count)) {
      trap_raise(&program->context->trap, STATUS_REJECTED, NOWHERE,
                 "'%s' cannot be called: it is at the kernel level, where arrays have no types",
                 name);
    }
    return entry;
  }
  reject_entry_name(request, name);
}

typedef struct {
  ProgramRequest base;
  const char *name;
  const heddle_entry **entry;
} EntryRequest;

static void describe_entry(void *data) {
  EntryRequest *request = data;
  const heddle_entry **entry = request->entry;
  REQUIRE_POINTER(request->base.program->context, entry);
  *entry = program_find_entry(&request->base, request->name);
}

heddle_status heddle_program_entry(heddle_program *program, const char *name,
                                   const heddle_entry **entry) {
  EntryRequest request = {.name = name, .entry = entry};
  return program_serve(program, &request.base, describe_entry);
}

const heddle_entry *heddle_program_entry_at(const heddle_program *program, size_t index) {
  return program && index < program->entry_count ? &program->entries[index] : NULL;
}

int heddle_program_warning(const heddle_program *program, size_t index, heddle_warning *warning) {
  if (!program || !warning || index >= program->warnings.count) {
    return 0;
  }
  *warning = program->warnings.at[index];
  return 1;
}
