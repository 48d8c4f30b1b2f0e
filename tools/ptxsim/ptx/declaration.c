// Parses declarations of registers, variables and parameters, and gives global variables their
// memory and initial contents.
#include "machine/memory.h"
#include "ptx/parser.h"

#include <string.h>

#define MAX_VARIABLE_BYTES (1ULL << 40)
#define MIN_DYNAMIC_ALIGNMENT 16

static Type accept_type(Parser *parser) {
  Text word = parser->token.text;
  if (parser->token.kind != TOKEN_WORD || word.start[0] != '.') {
    return TYPE_NONE;
  }
  Type type = type_named((Text){word.start + 1, word.length - 1});
  if (type != TYPE_NONE) {
    advance(parser);
  }
  return type;
}

void parse_registers(Parser *parser) {
  Type type = accept_type(parser);
  if (type == TYPE_NONE) {
    unexpected(parser, "a scalar type");
  }
  do {
    Text name = expect_word(parser);
    bool is_range = accept(parser, "<");
    uint32_t count = 1;
    if (is_range) {
      count = (uint32_t)smaller(parse_literal(parser, TYPE_U32), UINT32_MAX);
      expect(parser, ">");
    }
    Symbol *symbol = declare(parser, name, is_range ? SYMBOL_REGISTER_RANGE : SYMBOL_REGISTER);
    symbol->type = type;
    symbol->count = count;
    symbol->index = (uint32_t)new_registers(parser, type == TYPE_B128 ? 2ULL * count : count);
  } while (accept(parser, ","));
  expect(parser, ";");
}

static Space space_directive(const Parser *parser) {
  static const char *const names[] = {
      [SPACE_GLOBAL] = ".global", [SPACE_SHARED] = ".shared", [SPACE_LOCAL] = ".local",
      [SPACE_CONST] = ".const",   [SPACE_CALL] = ".param",
  };
  for (size_t space = 0; space < COUNT_OF(names); space++) {
    if (names[space] && looking_at(parser, names[space])) {
      return (Space)space;
    }
  }
  return SPACE_GENERIC;
}

bool looking_at_variable(const Parser *parser) {
  return space_directive(parser) != SPACE_GENERIC;
}

// Everything that a declaration says before the name.
typedef struct {
  Space space;
  Type type;
  uint64_t element_bytes, alignment;
} Specifiers;

static uint64_t parse_alignment(Parser *parser) {
  uint64_t alignment = parse_literal(parser, TYPE_U32);
  if (alignment == 0 || alignment > 65536 || (alignment & (alignment - 1)) != 0) {
    parse_error(parser, "an alignment must be a power of two");
  }
  return alignment;
}

static Specifiers parse_specifiers(Parser *parser) {
  Specifiers specifiers = {.space = space_directive(parser)};
  advance(parser);
  if (accept(parser, ".align")) {
    specifiers.alignment = parse_alignment(parser);
  }
  uint64_t length = accept(parser, ".v2") ? 2 : 1;
  length = accept(parser, ".v4") ? 4 : length;
  specifiers.type = accept_type(parser);
  if (type_bits(specifiers.type) < 8) {
    unexpected(parser, "the type of a variable");
  }
  specifiers.element_bytes = length * type_bits(specifiers.type) / 8;
  specifiers.alignment = larger(specifiers.alignment, specifiers.element_bytes);
  // What follows .ptr describes the memory pointed to, not the parameter.
  if (accept(parser, ".ptr") && looking_at_variable(parser)) {
    advance(parser);
  }
  if (accept(parser, ".align")) {
    parse_alignment(parser);
  }
  return specifiers;
}

// The name and the array bounds. An array with no bound gets size 0.
static Variable *parse_declarator(Parser *parser, Specifiers specifiers) {
  Text name = expect_word(parser);
  Variable *variable = arena_allocate(&parser->module->arena, sizeof *variable);
  variable->name = keep_name(parser, name);
  variable->space = specifiers.space;
  variable->size = specifiers.element_bytes;
  variable->alignment = specifiers.alignment;
  while (accept(parser, "[")) {
    uint64_t bound = looking_at(parser, "]") ? 0 : parse_literal(parser, TYPE_U64);
    if (bound != 0 && variable->size > MAX_VARIABLE_BYTES / bound) {
      parse_error(parser, "'%s' is too large", variable->name);
    }
    variable->size *= bound;
    expect(parser, "]");
  }
  declare(parser, name, SYMBOL_VARIABLE)->variable = variable;
  return variable;
}

Variable *parse_parameter(Parser *parser) {
  if (!looking_at(parser, ".param")) {
    unexpected(parser, "'.param'");
  }
  return parse_declarator(parser, parse_specifiers(parser));
}

// The address of a global variable, as "table", "generic(table)" or either plus an offset.
static uint64_t parse_initial_address(Parser *parser) {
  bool is_wrapped = accept(parser, "generic");
  if (is_wrapped) {
    expect(parser, "(");
  }
  const Symbol *symbol = find_symbol(parser, parser->token.text);
  if (!symbol || !symbol->variable || symbol->variable->address == 0) {
    unexpected(parser, "a number or a global variable");
  }
  advance(parser);
  if (is_wrapped) {
    expect(parser, ")");
  }
  return symbol->variable->address + (accept(parser, "+") ? parse_literal(parser, TYPE_S64) : 0);
}

static uint64_t parse_initial_value(Parser *parser, Type type) {
  if (parser->token.kind == TOKEN_WORD) {
    return parse_initial_address(parser);
  }
  uint64_t value = parse_literal(parser, type);
  // "0xFF00(table)" is the second byte of an address.
  if (value != 0 && accept(parser, "(")) {
    value = (parse_initial_address(parser) & value) >> __builtin_ctzll(value);
    expect(parser, ")");
  }
  return value;
}

// Leaves the initial bytes in `parser->initial`.
static void parse_initialiser(Parser *parser, Type type) {
  unsigned depth = 0;
  do {
    while (accept(parser, "{")) {
      depth++;
    }
    uint64_t value = parse_initial_value(parser, type);
    for (unsigned bit = 0; bit < type_bits(type); bit += 8) {
      APPEND(parser->initial, (uint8_t)(bit < 64 ? value >> bit : 0));
    }
    while (depth > 0 && accept(parser, "}")) {
      depth--;
    }
  } while (depth > 0 && accept(parser, ","));
}

static void define_global(Parser *parser, Variable *variable, Type type) {
  parser->initial.count = 0;
  if (accept(parser, "=")) {
    parse_initialiser(parser, type);
  }
  variable->size = variable->size ? variable->size : parser->initial.count;
  if (parser->initial.count > variable->size) {
    parse_error(parser, "'%s' has too many initial values", variable->name);
  }
  parser->module->constant_bytes += variable->space == SPACE_CONST ? variable->size : 0;
  if (parser->module->constant_bytes > MAX_CONSTANT_BYTES) {
    parse_error(parser, "more than %d bytes of constant memory", MAX_CONSTANT_BYTES);
  }
  Region *region = region_allocate(variable->space == SPACE_CONST ? REGION_CONSTANT : REGION_GLOBAL,
                                   variable->size);
  if (!region) {
    parser->error->result = CUDA_ERROR_OUT_OF_MEMORY;
    parse_error(parser, "no device memory for '%s'", variable->name);
  }
  variable->address = region->start;
  APPEND(parser->module->globals, variable);
  if (parser->initial.count > 0) {
    memcpy(region->bytes, parser->initial.at, parser->initial.count);
  }
  // PTX fills what has no initial value with zeros.
  region_mark_written(region, 0, variable->size);
}

void parse_variables(Parser *parser, bool is_extern) {
  Specifiers specifiers = parse_specifiers(parser);
  do {
    Variable *variable = parse_declarator(parser, specifiers);
    if (variable->space == SPACE_SHARED) {
      variable->is_dynamic = is_extern;
      uint64_t needed = is_extern ? larger(variable->alignment, MIN_DYNAMIC_ALIGNMENT) : 0;
      parser->module->dynamic_alignment = larger(parser->module->dynamic_alignment, needed);
    } else if (is_extern) {
      parse_error(parser, "'%s' is declared but not defined", variable->name);
    } else if (variable->space == SPACE_GLOBAL || variable->space == SPACE_CONST) {
      define_global(parser, variable, specifiers.type);
    }
  } while (accept(parser, ","));
  expect(parser, ";");
}
