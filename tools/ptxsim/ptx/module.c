// Parses the outline of a module: its header, its functions and their bodies.
#include "machine/memory.h"
#include "ptx/parser.h"

#include <stdlib.h>
#include <string.h>

static void skip_past(Parser *parser, const char *spelling) {
  while (!looking_at(parser, spelling) && parser->token.kind != TOKEN_END) {
    advance(parser);
  }
  expect(parser, spelling);
}

// Debugging information and hints for the optimiser.
static bool skip_annotation(Parser *parser) {
  if (looking_at(parser, ".loc") || looking_at(parser, ".file")) {
    skip_line(parser);
  } else if (looking_at(parser, ".pragma")) {
    skip_past(parser, ";");
  } else if (looking_at(parser, ".section")) {
    skip_past(parser, "}");
  } else {
    return false;
  }
  return true;
}

static void parse_branch_targets(Parser *parser, Symbol *list) {
  parser->labels.count = 0;
  do {
    APPEND(parser->labels, expect_word(parser));
  } while (accept(parser, ","));
  expect(parser, ";");
  list->kind = SYMBOL_BRANCH_TARGETS;
  list->count = parser->labels.count;
  list->targets = arena_allocate(&parser->scratch, list->count * sizeof(Text));
  memcpy(list->targets, parser->labels.at, list->count * sizeof(Text));
}

static bool looking_at_label(const Parser *parser) {
  return parser->token.kind == TOKEN_WORD && parser->cursor[strspn(parser->cursor, " \t")] == ':';
}

static void parse_label(Parser *parser) {
  Symbol *label = declare(parser, expect_word(parser), SYMBOL_LABEL);
  label->index = parser->function->code.count;
  expect(parser, ":");
  if (accept(parser, ".branchtargets")) {
    parse_branch_targets(parser, label);
  } else if (looking_at(parser, ".callprototype") || looking_at(parser, ".calltargets")) {
    parse_error(parser, "indirect calls are not simulated");
  }
}

static void parse_body_directive(Parser *parser) {
  if (accept(parser, ".reg")) {
    parse_registers(parser);
  } else if (looking_at_variable(parser)) {
    parse_variables(parser, false);
  } else if (accept(parser, ".pragma")) {
    parser->keeps_rolled |= looking_at(parser, "\"nounroll\"");
    skip_past(parser, ";");
  } else if (!skip_annotation(parser)) {
    parse_error(parser, "unknown directive '%.*s'", TEXT(parser->token.text));
  }
}

// The body shares the scope that the parameters opened, and closes it.
static void parse_body(Parser *parser) {
  expect(parser, "{");
  new_constant(parser, 0, NULL);
  parser->carry = 0;
  uint32_t last_line = 0;
  while (parser->depth > 0) {
    last_line = parser->token.line;
    if (accept(parser, "{")) {
      open_scope(parser);
    } else if (accept(parser, "}")) {
      close_scope(parser);
    } else if (parser->token.text.start[0] == '.') {
      parse_body_directive(parser);
    } else if (looking_at_label(parser)) {
      parse_label(parser);
    } else {
      parse_instruction(parser);
    }
  }
  emit(parser, (Instruction){.opcode = OP_RET, .line = last_line});
}

// A definition reuses the variables of its prototype, since earlier calls refer to those.
static void parse_parameter_list(Parser *parser, Variables *list) {
  if (!accept(parser, "(") || accept(parser, ")")) {
    return;
  }
  uint32_t index = 0;
  do {
    Variable *parameter = parse_parameter(parser);
    if (index < list->count) {
      parser->newest->variable = list->at[index];
    } else {
      APPEND(*list, parameter);
    }
    index++;
  } while (accept(parser, ","));
  expect(parser, ")");
}

static void place_kernel_parameters(Parser *parser, Function *entry) {
  uint64_t size = 0;
  for (uint32_t i = 0; i < entry->parameters.count; i++) {
    Variable *parameter = entry->parameters.at[i];
    parameter->space = SPACE_PARAM;
    parameter->address = round_up(size, parameter->alignment);
    size = parameter->address + parameter->size;
  }
  unsigned limit =
      parser->module->version >= 81 ? MAX_PARAMETER_BYTES : MAX_PARAMETER_BYTES_BEFORE_8_1;
  if (size > limit) {
    parse_error(parser, "'%s' has more than %u bytes of parameters", entry->name, limit);
  }
  entry->parameter_bytes = (uint32_t)size;
}

static Dimensions parse_dimensions(Parser *parser) {
  Dimensions dimensions = {(uint32_t)parse_literal(parser, TYPE_U32), 1, 1};
  if (accept(parser, ",")) {
    dimensions.y = (uint32_t)parse_literal(parser, TYPE_U32);
  }
  if (accept(parser, ",")) {
    dimensions.z = (uint32_t)parse_literal(parser, TYPE_U32);
  }
  return dimensions;
}

static void parse_function_attributes(Parser *parser, Function *function) {
  for (;;) {
    if (accept(parser, ".maxntid")) {
      function->max_threads = volume(parse_dimensions(parser));
    } else if (accept(parser, ".reqntid")) {
      function->exact_threads = parse_dimensions(parser);
    } else if (accept(parser, ".minnctapersm")) {
      function->min_blocks = parse_literal(parser, TYPE_U32);
    } else if (accept(parser, ".maxnreg")) {
      function->max_registers = parse_literal(parser, TYPE_U32);
    } else if (!accept(parser, ".noreturn") && !skip_annotation(parser)) {
      return;
    }
  }
}

// The name comes after the returned parameters, but must be declared outside their scope.
static Text peek_function_name(Parser *parser) {
  Token token = parser->token;
  const char *cursor = parser->cursor;
  if (looking_at(parser, "(")) {
    skip_past(parser, ")");
  }
  Text name = expect_word(parser);
  parser->token = token;
  parser->cursor = cursor;
  parser->line = token.line;
  return name;
}

static Function *declare_function(Parser *parser, Text name) {
  const Symbol *known = find_symbol(parser, name);
  if (known && known->kind == SYMBOL_FUNCTION && !known->function->is_defined) {
    return known->function;
  }
  Function *function = arena_allocate(&parser->module->arena, sizeof *function);
  function->name = keep_name(parser, name);
  function->module = parser->module;
  declare(parser, name, SYMBOL_FUNCTION)->function = function;
  APPEND(parser->module->functions, function);
  return function;
}

static Function *parse_function(Parser *parser, bool is_entry) {
  Function *function = declare_function(parser, peek_function_name(parser));
  function->is_entry = is_entry;
  parser->function = function;
  open_scope(parser);
  parse_parameter_list(parser, &function->returns);
  expect_word(parser);
  parse_parameter_list(parser, &function->parameters);
  if (is_entry) {
    place_kernel_parameters(parser, function);
  }
  parse_function_attributes(parser, function);
  if (accept(parser, ";")) {
    close_scope(parser);
    return function;
  }
  function->is_defined = true;
  parse_body(parser);
  return function;
}

static void parse_header(Parser *parser) {
  expect(parser, ".version");
  char *end = NULL;
  unsigned long major = strtoul(parser->token.text.start, &end, 10);
  if (parser->token.kind != TOKEN_NUMBER || *end != '.') {
    unexpected(parser, "a version");
  }
  parser->module->version = (uint32_t)(major * 10 + strtoul(end + 1, NULL, 10));
  advance(parser);
  expect(parser, ".target");
  if (strncmp(parser->token.text.start, "sm_", 3) != 0) {
    unexpected(parser, "a target such as sm_90");
  }
  parser->module->target = (uint32_t)strtoul(parser->token.text.start + 3, NULL, 10);
  do {
    expect_word(parser);
  } while (accept(parser, ","));
  expect(parser, ".address_size");
  expect(parser, "64");
}

static void parse_entry(Parser *parser, const char *start) {
  Function *entry = parse_function(parser, true);
  if (entry->is_defined) {
    entry->text = (Extent){start - parser->text, parser->token.text.start - start};
    APPEND(parser->module->entries, entry);
  }
}

static void parse_definition(Parser *parser) {
  const char *start = parser->token.text.start;
  bool is_extern = accept(parser, ".extern");
  if (looking_at(parser, ".visible") || looking_at(parser, ".weak") ||
      looking_at(parser, ".common")) {
    advance(parser);
  }
  if (accept(parser, ".entry")) {
    parse_entry(parser, start);
  } else if (accept(parser, ".func")) {
    parse_function(parser, false);
  } else if (looking_at_variable(parser)) {
    parse_variables(parser, is_extern);
  } else if (!skip_annotation(parser)) {
    unexpected(parser, "a function or a variable");
  }
}

static void require_definitions(Parser *parser) {
  for (uint32_t i = 0; i < parser->module->callees.count; i++) {
    const Function *callee = parser->module->callees.at[i];
    if (!callee->is_defined) {
      parser->token.line = callee->called_at;
      parse_error(parser, "call of '%s', which the module does not define", callee->name);
    }
  }
}

static bool parse_all(Parser *parser) {
  if (setjmp(parser->on_error) != 0) {
    return false;
  }
  advance(parser);
  parse_header(parser);
  while (parser->token.kind != TOKEN_END) {
    parse_definition(parser);
  }
  require_definitions(parser);
  return true;
}

Module *module_parse(const char *text, LoadError *error) {
  Module *module = allocate_zeroed(1, sizeof *module);
  Parser *parser = allocate_zeroed(1, sizeof *parser);
  if (settings.timing || settings.profile_path) {
    size_t size = strlen(text) + 1;
    module->text = memcpy(arena_allocate(&module->arena, size), text, size);
  }
  parser->text = parser->cursor = text;
  parser->line = 1;
  parser->module = module;
  parser->error = error;
  if (!parse_all(parser)) {
    module_free(module);
    module = NULL;
  }
  free(parser->jumps.at);
  free(parser->initial.at);
  free(parser->labels.at);
  table_free(&parser->mnemonics);
  arena_free(&parser->scratch);
  free(parser);
  return module;
}

void module_free(Module *module) {
  for (uint32_t i = 0; i < module->functions.count; i++) {
    Function *function = module->functions.at[i];
    kernel_free(function->kernel);
    free(function->parameters.at);
    free(function->returns.at);
    free(function->code.at);
    free(function->constants.at);
  }
  for (uint32_t i = 0; i < module->globals.count; i++) {
    region_free(region_find(module->globals.at[i]->address));
  }
  free(module->functions.at);
  free(module->entries.at);
  free(module->callees.at);
  free(module->globals.at);
  arena_free(&module->arena);
  free(module);
}
