// Blocks, statements and expressions. Every op has one form, which the op table fills in:
//
//   block  = "{" {stmt} "yield" [exprs] "}"
//   stmt   = attrs [binder {"," binder} "="] expr
//   expr   = attrs (NAME | LITERAL | op) {"[" exprs [guards] "]"}
//   op     = NAME "(" [exprs] {";" LABEL ":" exprs} [guards] ")" {region}
//   guards = ";" "guards" ":" NAME {"," NAME}
//   region = ["else" | "do"] ["|" binder {"," binder} "|"] block
#include "frontend/hed/parser.h"

#include "ir/guards.h"
#include "support/spelling.h"
#include "support/text.h"

#include <string.h>

static Values parse_expression(Parser *parser, WrittenAttributes *written);

static Token second_token(const Parser *parser) {
  Lexer ahead = parser->lexer;
  lexer_take(&ahead);
  return ahead.token;
}

// `ptr` and `acc` are not reserved, so they are types only after a label that takes one.
static bool is_at_type(const Parser *parser, Label label) {
  Token token = parser->lexer.token;
  Scalar scalar = SCALAR_BOOL;
  return label == LABEL_TO || label == LABEL_TYPE ||
         (token.kind == TOKEN_KEYWORD && scalar_from_name(token.text, token.length, &scalar));
}

// Parses expressions with commas between them. After a label, they may also be types and strings.
static Values parse_list(Parser *parser, Label label) {
  Values values = NO_VALUES;
  do {
    if (label != LABEL_NONE && is_at_type(parser, label)) {
      Scalar scalar = parse_scalar_type(parser);
      VECTOR_PUSH(parser->scratch, &values, module_type(parser->builder.module, scalar));
    } else if (label != LABEL_NONE && parser->lexer.token.kind == TOKEN_STRING) {
      VECTOR_PUSH(parser->scratch, &values, lexer_string(&parser->lexer, "a string"));
    } else {
      WrittenAttributes written = {0};
      values_append(parser->scratch, &values, parse_expression(parser, &written));
    }
  } while (lexer_accept(&parser->lexer, ","));
  return values;
}

static bool level_has(Level level, Opcode code) {
  return code != OP_CALL && (opcode_info(code)->traits & level_places(level)) != 0;
}

static _Noreturn void reject_op_name(const Parser *parser, const char *name, Location location) {
  Spelling spelling = {.word = name};
  for (size_t i = 0; i < parser->functions.entries.count; i++) {
    spelling_consider(&spelling, parser->functions.entries.at[i].name);
  }
  for (size_t code = 0; code < opcode_count(); code++) {
    if (level_has(parser->builder.region->function->level, (Opcode)code)) {
      spelling_consider(&spelling, opcode_info((Opcode)code)->name);
    }
  }
  lexer_error(&parser->lexer, location, "unknown op or function '%s'%s", name,
              spelling_advice(parser->scratch, &spelling));
}

static Op *begin_at(Parser *parser, Opcode code, Location location) {
  Op *op = op_begin(&parser->builder, code, NO_VALUES);
  op->attributes.location = location;
  return op;
}

static Op *parse_op_name(Parser *parser, bool is_builtin) {
  Location location = parser->lexer.token.location;
  const char *name = lexer_name(&parser->lexer, "an op");
  Function *callee = is_builtin ? NULL : scope_find(&parser->functions, name);
  Opcode code = OP_CALL;
  if (!callee && (!opcode_from_name(name, strlen(name), &code) || code == OP_CALL)) {
    reject_op_name(parser, name, location);
  }
  Level level = parser->builder.region->function->level;
  if (!callee && !level_has(level, code)) {
    lexer_error(&parser->lexer, location, "'%s' is not an op of the %s level", name,
                level_name(level));
  }
  Op *op = begin_at(parser, code, location);
  op->callee = callee;
  return op;
}

static Label parse_label(Parser *parser, const Op *op) {
  Location location = parser->lexer.token.location;
  const char *name = lexer_name(&parser->lexer, "a label");
  const Label *labels = opcode_info(op->code)->labels;
  bool has_labels = !op->callee || op->callee->threads > 0;
  Spelling spelling = {.word = name};
  Text choices = {.arena = parser->scratch};
  for (size_t i = 0; has_labels && i < MAX_LABELS && labels[i] != LABEL_NONE; i++) {
    if (strcmp(label_name(labels[i]), name) == 0) {
      if (op_value(op, labels[i])) {
        lexer_error(&parser->lexer, location, "the label '%s' is given twice", name);
      }
      return labels[i];
    }
    spelling_consider(&spelling, label_name(labels[i]));
    text_format(&choices, "%s '%s'", i > 0 ? "," : "; it has", label_name(labels[i]));
  }
  lexer_error(&parser->lexer, location, "%s has no label '%s'%s", op_name(op), name,
              spelling.nearest ? spelling_advice(parser->scratch, &spelling)
                               : text_string(&choices));
}

static bool is_at_guards(const Parser *parser) {
  return token_is(parser->lexer.token, ";") && token_is(second_token(parser), "guards");
}

static void parse_guards(Parser *parser, Op *op) {
  Lexer *lexer = &parser->lexer;
  if (!is_at_guards(parser)) {
    return;
  }
  lexer_take(lexer);
  lexer_take(lexer);
  lexer_expect(lexer, ":");
  do {
    Location location = lexer->token.location;
    Value *token = find_token(parser, lexer_name(lexer, "a token"), location);
    VECTOR_PUSH(&parser->builder.module->arena, &op->guards, token);
  } while (lexer_accept(lexer, ","));
}

static void parse_operands(Parser *parser, Op *op) {
  Lexer *lexer = &parser->lexer;
  Module *module = parser->builder.module;
  lexer_expect(lexer, "(");
  if (!token_is(lexer->token, ")") && !token_is(lexer->token, ";")) {
    op_add(module, op, LABEL_NONE, parse_list(parser, LABEL_NONE));
  }
  while (!is_at_guards(parser) && lexer_accept(lexer, ";")) {
    Label label = parse_label(parser, op);
    lexer_expect(lexer, ":");
    op_add(module, op, label, parse_list(parser, label));
  }
  parse_guards(parser, op);
  if (!lexer_accept(lexer, ")")) {
    lexer_unexpected(lexer, "',', ';' or ')'");
  }
}

static bool is_at_region(const Parser *parser) {
  Token token = parser->lexer.token;
  return token_is(token, "{") || token_is(token, "|") || token_is(token, "else") ||
         token_is(token, "do");
}

static void parse_region(Parser *parser, Op *op) {
  Lexer *lexer = &parser->lexer;
  if (!lexer_accept(lexer, "else")) {
    lexer_accept(lexer, "do");
  }
  Values parameters = region_begin(&parser->builder, op);
  Location location = lexer->token.location;
  Binders binders = {0};
  if (lexer_accept(lexer, "|") && !lexer_accept(lexer, "|")) {
    binders = parse_binders(parser);
    lexer_expect(lexer, "|");
  }
  if (binders.count != parameters.count) {
    lexer_error(lexer, location, "%s: this region takes %zu parameter%s, found %zu", op_name(op),
                parameters.count, parameters.count == 1 ? "" : "s", binders.count);
  }
  size_t mark = scope_enter(&parser->values);
  bind_parameters(parser, binders, parameters);
  parse_block(parser);
  scope_leave(&parser->values, mark);
}

static Op *parse_op(Parser *parser, bool is_builtin) {
  Op *op = parse_op_name(parser, is_builtin);
  parse_operands(parser, op);
  while (is_at_region(parser)) {
    parse_region(parser, op);
  }
  op_end(&parser->builder, op);
  return op;
}

static Op *parse_index(Parser *parser, Values indexed, Location location) {
  Op *op = begin_at(parser, OP_INDEX, location);
  op_add(parser->builder.module, op, LABEL_NONE, indexed);
  op_add(parser->builder.module, op, LABEL_AT, parse_list(parser, LABEL_NONE));
  parse_guards(parser, op);
  lexer_expect(&parser->lexer, "]");
  op_end(&parser->builder, op);
  return op;
}

static Value *parse_atom(Parser *parser) {
  Lexer *lexer = &parser->lexer;
  if (lexer->token.kind == TOKEN_LITERAL) {
    return lexer_literal(lexer, "a literal");
  }
  Location location = lexer->token.location;
  if (token_is(lexer->token, "[")) {
    lexer_error(lexer, location,
                "expected an expression, found '['; an array is written as array(a, b)");
  }
  if (lexer->token.kind == TOKEN_NAME && token_is(second_token(parser), ":")) {
    lexer_error(lexer, location, "a label must follow a semicolon, as in scan(xs; init: 0)");
  }
  return find_value(parser, lexer_name(lexer, "an expression"), location);
}

// `written` holds the attributes of the statement, if this is its expression.
static Values parse_expression(Parser *parser, WrittenAttributes *written) {
  Lexer *lexer = &parser->lexer;
  if (++parser->depth > MAX_NESTING) {
    lexer_error(lexer, lexer->token.location, "code is nested more than %d deep", MAX_NESTING);
  }
  Attributes outer = parser->builder.attributes;
  parse_op_attributes(parser, written);
  cover_with(parser, written);
  Location location = lexer->token.location;
  Op *outermost = NULL;
  Values values = NO_VALUES;
  if (lexer->token.kind == TOKEN_NAME && token_is(second_token(parser), "(")) {
    outermost = parse_op(parser, written->is_builtin);
    values = outermost->results;
  } else {
    VECTOR_PUSH(parser->scratch, &values, parse_atom(parser));
  }
  while (lexer_accept(lexer, "[")) {
    outermost = parse_index(parser, values, location);
    values = outermost->results;
  }
  // Only now, so that type errors point at the text rather than at a #[loc].
  if (outermost) {
    apply_attributes(&outermost->attributes, written);
  }
  parser->builder.attributes = outer;
  parser->depth--;
  return values;
}

static bool is_at_binders(const Parser *parser) {
  Token second = second_token(parser);
  return token_is(second, "=") || token_is(second, ",") || token_is(second, ":");
}

// Binds a name to the token of the statement's op, which is the last op emitted since `previous`.
static void name_token(Parser *parser, Binder binder, const Op *previous) {
  Op *op = builder_previous(&parser->builder);
  if (op == previous) {
    lexer_error(&parser->lexer, binder.location, "only an op gives a token");
  }
  bind_token(parser, binder, op_token(op));
}

static void parse_statement(Parser *parser) {
  Lexer *lexer = &parser->lexer;
  WrittenAttributes written = {0};
  parse_op_attributes(parser, &written);
  if (!is_at_binders(parser)) {
    if (lexer->token.kind != TOKEN_NAME && lexer->token.kind != TOKEN_LITERAL) {
      lexer_unexpected(lexer, "a statement or 'yield'");
    }
    parse_expression(parser, &written);
    return;
  }
  Location location = lexer->token.location;
  Binders binders = parse_statement_binders(parser);
  lexer_expect(lexer, "=");
  const Op *previous = builder_previous(&parser->builder);
  Values values = parse_expression(parser, &written);
  if (binders.at[binders.count - 1].is_token) {
    name_token(parser, binders.at[--binders.count], previous);
  }
  if (binders.count != values.count) {
    lexer_error(lexer, location, "%zu name%s bound to %zu value%s", binders.count,
                binders.count == 1 ? " is" : "s are", values.count, values.count == 1 ? "" : "s");
  }
  // The checks that the binders' types ask for belong to the statement.
  Attributes outer = parser->builder.attributes;
  cover_with(parser, &written);
  parser->builder.attributes.flags |= written.kept.flags & FLAG_LOCATED;
  parser->builder.attributes.location = written.kept.location;
  bind_values(parser, binders, values);
  parser->builder.attributes = outer;
}

Location parse_block(Parser *parser) {
  Lexer *lexer = &parser->lexer;
  lexer_expect(lexer, "{");
  while (!token_is(lexer->token, "yield")) {
    parse_statement(parser);
  }
  Location location = lexer_take(lexer).location;
  Values yields = token_is(lexer->token, "}") ? NO_VALUES : parse_list(parser, LABEL_NONE);
  lexer_expect(lexer, "}");
  region_end(&parser->builder, yields);
  return location;
}
