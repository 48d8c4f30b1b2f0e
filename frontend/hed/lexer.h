// The tokens of .hed text.
#ifndef HEDDLE_FRONTEND_HED_LEXER_H
#define HEDDLE_FRONTEND_HED_LEXER_H

#include "frontend/source.h"

typedef enum {
  TOKEN_END,
  TOKEN_NAME,
  TOKEN_KEYWORD, // Any reserved word but `true` and `false`.
  TOKEN_LITERAL, // Whatever looks like one; literal_parse decides.
  TOKEN_STRING,  // With its quotes and escapes.
  TOKEN_SYMBOL,  // "#[", "->", "/*" or any one other character.
} TokenKind;

typedef struct {
  TokenKind kind;
  const char *text;
  size_t length;
  Location location;
} Token;

// A copy of it is a bookmark.
typedef struct {
  Module *module;
  TextCursor source;
  Token token; // The next one.
} Lexer;

Lexer lexer_open(Module *module, const char *file, const char *text, size_t length);
// Consumes the next token, and returns it.
Token lexer_take(Lexer *lexer);
bool token_is(Token token, const char *spelling);
bool lexer_accept(Lexer *lexer, const char *spelling);
void lexer_expect(Lexer *lexer, const char *spelling);
// Each of these consumes a token of its kind, or reports that `expected` is missing.
const char *lexer_name(Lexer *lexer, const char *expected);
Value *lexer_literal(Lexer *lexer, const char *expected);
Value *lexer_string(Lexer *lexer, const char *expected);

_Noreturn void lexer_error(const Lexer *lexer, Location location, const char *format, ...)
    PRINTF_LIKE(3);
// Reports "expected ..., found ..." at the next token.
_Noreturn void lexer_unexpected(const Lexer *lexer, const char *expected);

// syntax_hints.c: advice for those who write .hed as they would another language. For a word or a
// symbol that is out of place, it gives an ending for the error message, or else "".
const char *syntax_hint(const char *text, size_t length);

#endif
