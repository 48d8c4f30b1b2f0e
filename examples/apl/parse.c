// Reads a line and builds its program as it goes, with no tree in between.
//
//   line       = [NAME ":"] expression
//   expression = noun [VERB expression] | VERB ["/" | "\"] expression
//   noun       = NUMBER {NUMBER} | NAME | "(" expression ")"
//
// As in APL, verbs have no precedence: each takes all that is to its right.
#include "apl.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum {
  MAX_NUMBERS = 256
};

typedef struct {
  heddle_builder *builder;
  Line *line;
  Variables *variables;
  heddle_ref parameters[MAX_VARIABLES]; // For each variable, once the line has mentioned it.
  const char *token;
  char word[WORD_BYTES]; // A copy of the token, which is empty at the end of the line.
} Parser;

static uint32_t column_of(const Parser *parser, const char *token) {
  return (uint32_t)(token - parser->line->text) + 1;
}

// Whatever goes wrong with the ops that follow, now or on the GPU, names this token.
static void locate(Parser *parser, const char *token) {
  heddle_location place = parser->line->place;
  heddle_build_location(parser->builder, place.file, place.line, column_of(parser, token));
}

// Skips the rest of the line, so that every rule returns.
static heddle_ref fail(Parser *parser, const char *message) {
  if (!parser->line->syntax_error) {
    parser->line->syntax_error = message;
    parser->line->place.column = column_of(parser, parser->token);
  }
  parser->token = strchr(parser->token, '\0');
  parser->word[0] = '\0';
  return 0;
}

static bool is_in_word(char character) {
  return isalnum((unsigned char)character) || character == '.';
}

static void advance(Parser *parser) {
  parser->token += strlen(parser->word);
  parser->token += strspn(parser->token, " \t");
  size_t length = *parser->token != '\0';
  while (is_in_word(*parser->token) && is_in_word(parser->token[length])) {
    length++;
  }
  if (length >= WORD_BYTES) {
    fail(parser, "the word is too long");
    return;
  }
  memcpy(parser->word, parser->token, length);
  parser->word[length] = '\0';
}

static bool accept(Parser *parser, const char *word) {
  bool is_there = strcmp(parser->word, word) == 0;
  if (is_there) {
    advance(parser);
  }
  return is_there;
}

static bool at_number(const Parser *parser) {
  return isdigit((unsigned char)parser->word[0]);
}

static bool at_verb(const Parser *parser) {
  return find_verb(parser->word, 1) || find_verb(parser->word, 2);
}

// If one number of a list has a point, all are floats.
static heddle_ref numbers(Parser *parser) {
  const char *first = parser->token;
  bool are_floats = memchr(first, '.', strspn(first, "0123456789. \t")) != NULL;
  heddle_ref items[MAX_NUMBERS];
  size_t count = 0;
  for (; at_number(parser) && count < MAX_NUMBERS; advance(parser)) {
    char *rest = NULL;
    errno = 0;
    items[count++] =
        are_floats
            ? heddle_build_float(parser->builder, HEDDLE_F64, strtod(parser->word, &rest))
            : heddle_build_integer(parser->builder, HEDDLE_I64, strtoll(parser->word, &rest, 10));
    if (*rest || errno) {
      return fail(parser, "this is not a number that fits in 64 bits");
    }
  }
  if (at_number(parser)) {
    return fail(parser, "the list is too long");
  }
  locate(parser, first);
  return count == 1 ? items[0] : heddle_build_op(parser->builder, "array", items, count);
}

Variable *find_variable(Variables *variables, const char *name) {
  for (size_t i = 0; i < variables->count; i++) {
    if (strcmp(variables->at[i].name, name) == 0) {
      return &variables->at[i];
    }
  }
  return NULL;
}

// The parameter has the variable's type and rank. Its sizes are left open.
static heddle_ref variable(Parser *parser) {
  const Variable *found = find_variable(parser->variables, parser->word);
  if (!found) {
    return fail(parser, isalpha((unsigned char)*parser->word) ? "there is no such variable"
                                                              : "expected a value");
  }
  heddle_ref *parameter = &parser->parameters[found - parser->variables->at];
  if (!*parameter) {
    *parameter = heddle_build_parameter(parser->builder, found->name, found->value.scalar, NULL,
                                        found->value.rank);
    // After an error the builder gives 0, and there will be no call.
    if (*parameter) {
      parser->line->arguments[parser->line->argument_count++] = found->value;
    }
  }
  advance(parser);
  return *parameter;
}

static heddle_ref expression(Parser *parser);

static heddle_ref noun(Parser *parser) {
  if (!accept(parser, "(")) {
    return at_number(parser) ? numbers(parser) : variable(parser);
  }
  heddle_ref inner = expression(parser);
  return accept(parser, ")") ? inner : fail(parser, "expected ')'");
}

static heddle_ref application(Parser *parser, int operand_count, heddle_ref left) {
  const char *token = parser->token;
  const Verb *verb = find_verb(parser->word, operand_count);
  if (!verb) {
    return fail(parser, operand_count == 1 ? "this verb needs a left operand"
                                           : "expected a verb that takes a left operand");
  }
  advance(parser);
  heddle_ref right = expression(parser);
  locate(parser, token);
  return verb->meaning(parser->builder, verb, left, right);
}

// The character after the current token.
static char peek(const Parser *parser) {
  const char *next = parser->token + strlen(parser->word);
  return next[strspn(next, " \t")];
}

static heddle_ref folding(Parser *parser, const char *op) {
  const char *token = parser->token;
  const Verb *verb = find_verb(parser->word, 2);
  if (!verb || !verb->can_fold) {
    return fail(parser, "only +, *, max and min can reduce or scan");
  }
  advance(parser);
  advance(parser);
  heddle_ref array = expression(parser);
  locate(parser, token);
  return fold(parser->builder, op, verb, array);
}

static heddle_ref expression(Parser *parser) {
  if (at_verb(parser) && (peek(parser) == '/' || peek(parser) == '\\')) {
    return folding(parser, peek(parser) == '/' ? "reduce" : "scan");
  }
  if (at_verb(parser)) {
    return application(parser, 1, 0);
  }
  heddle_ref left = noun(parser);
  return *parser->word && *parser->word != ')' ? application(parser, 2, left) : left;
}

void parse_line(heddle_builder *builder, Line *line, Variables *variables) {
  Parser parser = {.builder = builder, .line = line, .variables = variables, .token = line->text};
  advance(&parser);
  locate(&parser, parser.token);
  if (isalpha((unsigned char)*parser.word) && !at_verb(&parser) && peek(&parser) == ':') {
    memcpy(line->target, parser.word, WORD_BYTES);
    advance(&parser);
    advance(&parser);
  }
  heddle_build_function(builder, "line", true);
  heddle_ref result = expression(&parser);
  heddle_build_yield(builder, &result, 1);
  if (*parser.word) {
    fail(&parser, "this closes nothing");
  }
}
