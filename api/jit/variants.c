// include/heddle/variants.h, but for lists of shapes.
#include "api/jit/variants.h"

#include "api/jit/internal.h"
#include "heddle/variants.h"

#include <string.h>

static heddle_variant describe_variant(const CodeVariant *variant) {
  const Rationale *rationale = &variant->rationale;
  return (heddle_variant){false, rationale->cause, rationale->decision_count, rationale->decisions,
                          variant->unit.compilations};
}

int heddle_program_variant(const heddle_program *program, const char *entry, size_t index,
                           heddle_variant *variant) {
  CodeCache *cache = program && program->compilation ? program->compilation->code : NULL;
  const CodeEntry *code = cache && entry && variant ? code_cache_entry(cache, entry) : NULL;
  if (!code) {
    return 0;
  }
  size_t count = 0;
  for (const CodeVariant *item = code->variants; item; item = item->next) {
    if (count++ == index) {
      *variant = describe_variant(item);
      return 1;
    }
  }
  if (index > count || !code->has_generic_cause) {
    return 0;
  }
  *variant =
      (heddle_variant){true, code->generic_cause, .compilations = code->generic.compilations};
  return 1;
}

const heddle_entry *variants_find_entry(ProgramRequest *request, const char *name,
                                        Location location) {
  Trap *trap = request->request.scratch.trap;
  const heddle_entry *entry = NULL;
  if (heddle_program_entry(request->program, name, &entry) != HEDDLE_OK) {
    trap->location = location;
    trap_raise_again(trap);
  }
  return entry;
}

void variants_precompile(ProgramRequest *request, const char *entry, const uint64_t *arguments) {
  Trap *trap = request->request.scratch.trap;
  CodeEntry *code_entry = code_cache_entry(program_code(request->program), entry);
  INVARIANT(trap, code_entry != NULL);
  code_require_key(code_entry, &request->request.scratch, arguments);
  code_compile_all(code_for_call(code_entry, trap, arguments), trap);
}

typedef struct {
  ProgramRequest base;
  const char *entry;
  const heddle_value *arguments;
  size_t argument_count;
} ShapesRequest;

// Returns what is wrong with the description, or null.
static const char *description_problem(const heddle_value *argument, const heddle_binder *type) {
  if (argument->scalar != type->scalar || argument->rank != type->rank) {
    return "has another type";
  }
  if (argument->rank == 0) {
    return argument->data && !(argument->flags & HEDDLE_ON_DEVICE) ? NULL : "is not on the host";
  }
  for (size_t axis = 0; axis < argument->rank; axis++) {
    if (!argument->sizes || argument->sizes[axis] < 0) {
      return argument->sizes ? "has a negative size" : "has no sizes";
    }
  }
  return NULL;
}

static ArgumentShape shape_of(const heddle_value *argument) {
  ArgumentShape shape = {argument->rank, argument->sizes, .strides = argument->strides};
  if (argument->rank == 0) {
    memcpy(&shape.bits, argument->data, scalar_bytes((Scalar)argument->scalar));
  } else if (argument->flags & HEDDLE_ON_DEVICE) {
    shape.bits = (uintptr_t)argument->data;
  }
  return shape;
}

static const uint64_t *described_words(ShapesRequest *request, Arena *arena) {
  heddle_context *context = request->base.request.context;
  const heddle_value *arguments = request->arguments;
  const heddle_entry *entry = variants_find_entry(&request->base, request->entry, NOWHERE);
  size_t count = entry->parameter_count;
  if (request->argument_count != count) {
    trap_raise(&context->trap, STATUS_FAILED, NOWHERE, "'%s' takes %zu argument%s, not %zu",
               entry->name, count, count == 1 ? "" : "s", request->argument_count);
  }
  ArgumentWords words = {0};
  for (size_t i = 0; i < count; i++) {
    REQUIRE_POINTER(context, arguments);
    const char *problem = description_problem(&arguments[i], &entry->parameters[i]);
    if (problem) {
      trap_raise(&context->trap, STATUS_FAILED, NOWHERE, "argument %zu of '%s' (%s) %s", i + 1,
                 entry->name, entry->parameters[i].declaration, problem);
    }
    argument_words_add(arena, &words, shape_of(&arguments[i]));
  }
  return words.at;
}

static void precompile(void *data) {
  ShapesRequest *request = data;
  const uint64_t *words = described_words(request, &request->base.request.scratch);
  variants_precompile(&request->base, request->entry, words);
}

heddle_status heddle_program_precompile(heddle_program *program, const char *entry,
                                        const heddle_value *arguments, size_t argument_count) {
  ShapesRequest request = {
      .entry = entry, .arguments = arguments, .argument_count = argument_count};
  return program_serve(program, &request.base, precompile);
}

static void specialize(void *data) {
  ShapesRequest *request = data;
  heddle_context *context = request->base.request.context;
  Compilation *compilation = program_compilation(request->base.program);
  Module *module = &compilation->module;
  if (compilation->has_settings) {
    trap_raise(&context->trap, STATUS_REJECTED, NOWHERE,
               "a program cannot be specialised once it has been lowered or called");
  }
  Specialization *specialization = ARENA_NEW(&module->arena, Specialization);
  specialization->arguments = described_words(request, &module->arena);
  Function *function = module_find_function(module, request->entry);
  function->described_arguments = specialization->arguments;
  const Compiler *compiler = compiler_of(context);
  if (!variants_obstacle(compiler->policy, &compiler->settings, function)) {
    function->specialization = specialization;
  }
}

heddle_status heddle_program_specialize(heddle_program *program, const char *entry,
                                        const heddle_value *arguments, size_t argument_count) {
  ShapesRequest request = {
      .entry = entry, .arguments = arguments, .argument_count = argument_count};
  return program_serve(program, &request.base, specialize);
}
