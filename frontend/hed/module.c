// module = { attrs ("entry" | "fn") NAME "(" [binders] ")" ["->" type {"," type}] block }
//
// A function may be called before it is defined, so all signatures are read first, then the bodies.
#include "frontend/parse.h"

#include "frontend/hed/parser.h"
#include "frontend/loop_sizes.h"
#include "ir/verify.h"

#include <inttypes.h>

typedef struct {
  Function *function;
  NameScope parameters;
  Lexer body;
} Declaration;

static bool is_at_function(const Lexer *lexer) {
  return token_is(lexer->token, "fn") || token_is(lexer->token, "entry");
}

// Whether a function starts here. `fn` or `entry` with no name after it is a mistake inside a body.
static bool is_at_named_function(Lexer lexer) {
  if (!is_at_function(&lexer)) {
    return false;
  }
  lexer_take(&lexer);
  return lexer_take(&lexer).kind == TOKEN_NAME && token_is(lexer.token, "(");
}

// Steps over a function's body. If a brace is missing it stops at the next function, and parsing
// the body reports that later. Words in parentheses never start a function, since an attribute may
// hold any.
static void skip_block(Lexer *lexer) {
  lexer_expect(lexer, "{");
  size_t braces = 1;
  size_t parentheses = 0;
  while (braces > 0 && lexer->token.kind != TOKEN_END &&
         (parentheses > 0 || !is_at_named_function(*lexer))) {
    Token token = lexer_take(lexer);
    braces += token_is(token, "{");
    braces -= token_is(token, "}");
    parentheses += token_is(token, "(");
    parentheses -= parentheses > 0 && token_is(token, ")");
  }
}

static void parse_signature(Parser *parser, Function *function) {
  Lexer *lexer = &parser->lexer;
  lexer_expect(lexer, "(");
  Binders parameters = token_is(lexer->token, ")") ? (Binders){0} : parse_binders(parser);
  if (!lexer_accept(lexer, ")")) {
    lexer_unexpected(lexer, "',' or ')'");
  }
  Binders results = {0};
  if (lexer_accept(lexer, "->")) {
    do {
      VECTOR_PUSH(parser->scratch, &results, parse_type(parser));
    } while (lexer_accept(lexer, ","));
  } else if (!token_is(lexer->token, "{")) {
    lexer_unexpected(lexer, "'->' and the result types");
  }
  declare_signature(parser, function, parameters, results);
}

static Declaration parse_declaration(Parser *parser) {
  Lexer *lexer = &parser->lexer;
  WrittenAttributes written = {0};
  parse_function_attributes(parser, &written);
  if (!is_at_function(lexer)) {
    lexer_unexpected(lexer, "'entry' or 'fn'");
  }
  bool is_entry = token_is(lexer_take(lexer), "entry");
  Location location = lexer->token.location;
  const char *name = lexer_name(lexer, "the function's name");
  if (scope_find(&parser->functions, name)) {
    lexer_error(lexer, location, "a function named '%s' is already defined", name);
  }
  parser->builder.attributes.location = location;
  Function *function =
      function_begin(&parser->builder, written.name ? written.name : name, written.level);
  function->is_entry = is_entry;
  function->threads = written.threads;
  apply_attributes(&function->attributes, &written);
  scope_bind(&parser->functions, name, function);
  parser->values = (NameScope){.meanings.map.arena = parser->scratch};
  parse_signature(parser, function);
  Declaration declaration = {function, parser->values, *lexer};
  skip_block(lexer);
  return declaration;
}

static void reject_unequal_result_sizes(const Parser *parser, const Function *function,
                                        Location location) {
  for (size_t i = 0; i < function->results.count; i++) {
    for (size_t axis = 0; axis < value_rank(function->results.at[i]); axis++) {
      const Value *declared = value_size(function->results.at[i], axis);
      const Value *actual = value_size(function->body->yields.at[i], axis);
      if (declared != actual && declared->kind == VALUE_LITERAL && actual->kind == VALUE_LITERAL) {
        lexer_error(&parser->lexer, location,
                    "'%s' must yield a size of %" PRId64 ", found %" PRId64, function->name,
                    value_integer(declared), value_integer(actual));
      }
    }
  }
}

static void parse_body(Parser *parser, const Declaration *declaration) {
  Function *function = declaration->function;
  parser->undecided_sizes = (Map){.arena = parser->scratch};
  parser->lexer = declaration->body;
  parser->values = declaration->parameters;
  parser->builder.region = function->body;
  parser->builder.attributes.flags = function->attributes.flags & FLAG_UNCHECKED;
  Location yield = parse_block(parser);
  verify_yields(function, parser->scratch, yield, STATUS_REJECTED);
  if (function->level == LEVEL_SOURCE) {
    settle_loop_sizes(function, parser->scratch, &parser->undecided_sizes);
  }
  if (function->level == LEVEL_SOURCE && !(function->attributes.flags & FLAG_UNCHECKED)) {
    reject_unequal_result_sizes(parser, function, yield);
  }
}

void parse_hed(Module *module, Arena *scratch, const char *file, const char *text, size_t length) {
  Parser parser = {.lexer = lexer_open(module, file, text, length),
                   .builder = {.module = module, .is_front_end = true},
                   .scratch = scratch,
                   .functions.meanings.map.arena = scratch};
  VECTOR(Declaration) declarations = {0};
  while (parser.lexer.token.kind != TOKEN_END) {
    VECTOR_PUSH(scratch, &declarations, parse_declaration(&parser));
  }
  for (size_t i = 0; i < declarations.count; i++) {
    parse_body(&parser, &declarations.at[i]);
  }
}
