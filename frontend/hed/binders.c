// Binders and their types. Types are always inferred, so a written one only names sizes and makes
// claims: a size name that is not in scope is bound, and any other size is checked.
#include "frontend/hed/parser.h"

#include "support/spelling.h"

#include <string.h>

Scalar parse_scalar_type(Parser *parser) {
  Token token = parser->lexer.token;
  Scalar scalar = SCALAR_BOOL;
  if (!scalar_from_name(token.text, token.length, &scalar)) {
    lexer_unexpected(&parser->lexer, "a scalar type such as i32 or f64");
  }
  lexer_take(&parser->lexer);
  return scalar;
}

static WrittenSize parse_size(Lexer *lexer) {
  const char *expected = "a size: a name, an integer or '?'";
  Lexer before = *lexer;
  WrittenSize size = {.location = lexer->token.location};
  if (lexer->token.kind == TOKEN_LITERAL) {
    size.literal = lexer_literal(lexer, expected);
    if (size.literal->type.scalar != SCALAR_I64) {
      lexer_unexpected(&before, expected);
    }
  } else if (!lexer_accept(lexer, "?") && !lexer_accept(lexer, "_")) {
    size.name = lexer_name(lexer, expected);
  }
  return size;
}

Binder parse_type(Parser *parser) {
  Lexer *lexer = &parser->lexer;
  Binder binder = {.location = lexer->token.location, .has_type = true};
  while (lexer_accept(lexer, "[")) {
    if (binder.sizes.count == MAX_SOURCE_RANK) {
      lexer_error(lexer, binder.location, "an array may have at most %d axes", MAX_SOURCE_RANK);
    }
    VECTOR_PUSH(parser->scratch, &binder.sizes, parse_size(lexer));
    lexer_expect(lexer, "]");
  }
  binder.scalar = parse_scalar_type(parser);
  return binder;
}

static Binder parse_token_or_type(Parser *parser, bool allows_token) {
  bool is_token = allows_token && lexer_accept(&parser->lexer, "token");
  return is_token ? (Binder){.is_token = true} : parse_type(parser);
}

static Binders parse_list_of_binders(Parser *parser, bool allows_token) {
  Lexer *lexer = &parser->lexer;
  Binders binders = {0};
  do {
    Location location = lexer->token.location;
    const char *name = lexer_accept(lexer, "_") ? NULL : lexer_name(lexer, "a name");
    Binder binder =
        lexer_accept(lexer, ":") ? parse_token_or_type(parser, allows_token) : (Binder){0};
    binder.name = name;
    binder.location = location;
    VECTOR_PUSH(parser->scratch, &binders, binder);
  } while (!binders.at[binders.count - 1].is_token && lexer_accept(lexer, ","));
  return binders;
}

Binders parse_binders(Parser *parser) {
  return parse_list_of_binders(parser, false);
}

Binders parse_statement_binders(Parser *parser) {
  return parse_list_of_binders(parser, true);
}

static Value *find_name(const Parser *parser, const char *name, Location location) {
  Value *value = scope_find(&parser->values, name);
  if (value) {
    return value;
  }
  Spelling spelling = {.word = name};
  for (size_t i = parser->values.entries.count; i-- > 0;) {
    spelling_consider(&spelling, parser->values.entries.at[i].name);
  }
  const char *advice = syntax_hint(name, strlen(name));
  lexer_error(&parser->lexer, location, "unknown value '%s'%s", name,
              *advice ? advice : spelling_advice(parser->scratch, &spelling));
}

Value *find_value(const Parser *parser, const char *name, Location location) {
  Value *value = find_name(parser, name, location);
  if (value_is_token(value)) {
    lexer_error(&parser->lexer, location, "'%s' is a token, which can only follow 'guards:'", name);
  }
  return value;
}

Value *find_token(const Parser *parser, const char *name, Location location) {
  Value *value = find_name(parser, name, location);
  if (!value_is_token(value)) {
    lexer_error(&parser->lexer, location, "'%s' is not a token, such as an assert gives", name);
  }
  return value;
}

// The value that a written size stands for, or null if it claims nothing.
static Value *claimed_size(const Parser *parser, WrittenSize size) {
  Value *value = size.name ? scope_find(&parser->values, size.name) : size.literal;
  if (value && (value_is_array(value) || value->type.scalar != SCALAR_I64)) {
    lexer_error(&parser->lexer, size.location, "a size is an i64, but '%s' has the type %s",
                size.name, type_describe(parser->scratch, value->type));
  }
  return value;
}

// Brings a name into scope. `siblings` holds the names that the same list of binders has bound,
// which it must not repeat.
static void bind_name(Parser *parser, Dictionary *siblings, const char *name, Location location,
                      Value *value) {
  if (!name) {
    return;
  }
  if (dictionary_get(siblings, name, strlen(name))) {
    lexer_error(&parser->lexer, location, "'%s' is bound twice in this list", name);
  }
  dictionary_put(siblings, name, strlen(name), value);
  scope_bind(&parser->values, name, value);
  if (!value->name && !value_is_constant(value)) {
    value->name = name;
  }
}

static _Noreturn void reject_type(const Parser *parser, const Binder *binder, const Value *value) {
  lexer_error(&parser->lexer, binder->location,
              "'%s' has the type %s, which is not the one written",
              binder->name ? binder->name : "_", type_describe(parser->scratch, value->type));
}

static void expect_written_rank(const Parser *parser, const Binder *binder, const Value *value) {
  if (binder->scalar != value->type.scalar || binder->sizes.count != value_rank(value)) {
    reject_type(parser, binder, value);
  }
}

// Binds the new size names of a written type, and returns a value that has that type.
static Value *conform(Parser *parser, Dictionary *siblings, const Binder *binder, Value *value) {
  expect_written_rank(parser, binder, value);
  Values shape = values_copy(parser->scratch, value->type.sizes);
  for (size_t axis = 0; axis < shape.count; axis++) {
    WrittenSize size = binder->sizes.at[axis];
    Value *claimed = claimed_size(parser, size);
    if (claimed) {
      shape.at[axis] = claimed;
    } else {
      bind_name(parser, siblings, size.name, size.location, shape.at[axis]);
    }
  }
  if (values_equal(shape, value->type.sizes)) {
    return value;
  }
  Builder builder = parser->builder;
  if (builder.region->function->level != LEVEL_SOURCE) {
    reject_type(parser, binder, value);
  }
  if (!(builder.attributes.flags & FLAG_LOCATED)) {
    builder.attributes.location = binder->location;
  }
  return emit_with(&builder, OP_COERCE, VALUES(value), LABEL_SHAPE, shape);
}

// Makes a loop's parameter own each size that may change, which is any that its binder does not
// write as the initial one. Without a written type the size is left undecided, for loop_sizes.c.
// The body of a `while` follows what was decided for its condition.
static void release_loop_sizes(Parser *parser, const Binder *binder, Value *parameter) {
  const Region *first = parameter->region->parent->regions.at[0];
  const Value *leader = first->parameters.at[parameter->position];
  for (size_t axis = 0; axis < value_rank(parameter); axis++) {
    bool is_kept = !value_owns_size(leader, axis);
    if (leader == parameter) {
      is_kept = axis < binder->sizes.count &&
                claimed_size(parser, binder->sizes.at[axis]) == value_size(parameter, axis);
    }
    if (!is_kept) {
      value_own_size(parser->builder.module, parameter, axis);
    }
    // What a `while` condition's binder says holds for the body's too.
    bool is_open =
        leader == parameter || set_has(&parser->undecided_sizes, value_size(leader, axis));
    if (!is_kept && !binder->has_type && is_open) {
      set_add(&parser->undecided_sizes, value_size(parameter, axis));
    }
  }
}

static void bind_all(Parser *parser, Binders binders, Values values, bool are_carried) {
  Dictionary siblings = {.map.arena = parser->scratch};
  for (size_t i = 0; i < binders.count; i++) {
    const Binder *binder = &binders.at[i];
    Value *value = values.at[i];
    if (are_carried) {
      release_loop_sizes(parser, binder, value);
    }
    if (binder->has_type) {
      value = conform(parser, &siblings, binder, value);
    }
    bind_name(parser, &siblings, binder->name, binder->location, value);
  }
}

void bind_values(Parser *parser, Binders binders, Values values) {
  bind_all(parser, binders, values, false);
}

void bind_token(Parser *parser, Binder binder, Value *token) {
  bind_name(parser, &(Dictionary){.map.arena = parser->scratch}, binder.name, binder.location,
            token);
}

void bind_parameters(Parser *parser, Binders binders, Values parameters) {
  bind_all(parser, binders, parameters, op_is_loop(parser->builder.region->parent));
}

typedef Value *(*Declare)(Builder *builder, Function *function, Type type);

static void declare_all(Parser *parser, Function *function, Binders binders, Declare declare) {
  Dictionary siblings = {.map.arena = parser->scratch};
  for (size_t i = 0; i < binders.count; i++) {
    const Binder *binder = &binders.at[i];
    if (!binder->has_type) {
      lexer_error(&parser->lexer, binder->location, "a function's parameter needs a type");
    }
    Type type = {binder->scalar, values_repeat(parser->scratch, NULL, binder->sizes.count)};
    Value *value = declare(&parser->builder, function, type);
    for (size_t axis = 0; axis < binder->sizes.count; axis++) {
      WrittenSize size = binder->sizes.at[axis];
      if (size.literal && value_integer(size.literal) < 0) {
        lexer_error(&parser->lexer, size.location, "a size cannot be negative");
      }
      // One axis may name a size that the axis before it binds, as in [n][n].
      Value *claimed = claimed_size(parser, size);
      if (claimed) {
        value->type.sizes.at[axis] = claimed;
      } else {
        bind_name(parser, &siblings, size.name, size.location, value_size(value, axis));
      }
    }
    bind_name(parser, &siblings, binder->name, binder->location, value);
  }
}

void declare_signature(Parser *parser, Function *function, Binders parameters, Binders results) {
  declare_all(parser, function, parameters, function_add_parameter);
  size_t mark = scope_enter(&parser->values);
  declare_all(parser, function, results, function_add_result);
  scope_leave(&parser->values, mark);
}
