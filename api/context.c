// The compiler's part of a context, and its options.
#include "api/context.h"

#include "support/spelling.h"
#include "support/text.h"

#include <stdlib.h>
#include <string.h>

enum {
  DEFAULT_ARCHITECTURE = 90
};

static void free_compiler(Compiler *compiler) {
  arena_free(&compiler->arena);
  free(compiler);
}

Compiler *compiler_of(heddle_context *context) {
  if (!context->compiler) {
    context->compiler = trap_allocate(&context->trap, sizeof(Compiler));
    *context->compiler = (Compiler){.arena.trap = &context->trap,
                                    .policy = code_policy_default(),
                                    .architecture = DEFAULT_ARCHITECTURE};
    context->free_compiler = free_compiler;
  }
  return context->compiler;
}

typedef struct {
  Request request;
  const char *name;
  const char *value;
} OptionRequest;

static bool parse_switch(OptionRequest *option) {
  return parse_on_or_off(&option->request.context->trap, option->name, option->value);
}

static unsigned parse_architecture(Arena *scratch, const char *name) {
  static const unsigned KNOWN[] = {75, 80, 86, 87, 88, 89, 90, 100, 103, 110, 120, 121};
  Text choices = {.arena = scratch};
  for (size_t i = 0; i < COUNT_OF(KNOWN); i++) {
    const char *known = arena_format(scratch, "sm_%u", KNOWN[i]);
    if (strcmp(known, name) == 0) {
      return KNOWN[i];
    }
    text_format(&choices, "%s%s", i > 0 ? ", " : "", known);
  }
  trap_raise(scratch->trap, STATUS_REJECTED, NOWHERE, "unknown architecture '%s'; there are %s",
             name, text_string(&choices));
}

static void set_option(void *data) {
  static const char *const NAMES[] = {"arch", "deterministic", "math-library", CODE_POLICY_OPTIONS};
  OptionRequest *option = data;
  heddle_context *context = option->request.context;
  const char *name = option->name;
  const char *value = option->value;
  REQUIRE_POINTER(context, name);
  REQUIRE_POINTER(context, value);
  Compiler *compiler = compiler_of(context);
  if (strcmp(name, "arch") == 0) {
    compiler->architecture = parse_architecture(&option->request.scratch, value);
  } else if (strcmp(name, "deterministic") == 0) {
    compiler->settings.deterministic = parse_switch(option);
  } else if (strcmp(name, "math-library") == 0) {
    compiler->math_library = arena_string(&compiler->arena, value, strlen(value));
  } else if (!code_policy_set(&compiler->policy, &compiler->arena, name, value)) {
    trap_raise(&context->trap, STATUS_REJECTED, NOWHERE, "unknown option '%s'%s", name,
               spelling_hint(&option->request.scratch, name, NAMES, COUNT_OF(NAMES)));
  }
}

heddle_status heddle_set_option(heddle_context *context, const char *name, const char *value) {
  OptionRequest option = {.name = name, .value = value};
  return context_serve(context, &option.request, set_option);
}
