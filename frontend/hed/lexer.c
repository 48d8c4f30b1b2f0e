#include "frontend/hed/lexer.h"

#include "ir/syntax.h"
#include "support/text.h"

#include <string.h>

enum {
  MAX_QUOTED_BYTES = 60,
  HIGH_SURROGATE = 0xd800,
  LOW_SURROGATE = 0xdc00,
  SURROGATE_BITS = 10,
};

void lexer_error(const Lexer *lexer, Location location, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const char *message = arena_format_list(&lexer->module->arena, format, arguments);
  va_end(arguments);
  trap_raise(lexer->module->trap, STATUS_REJECTED, location, "%s", message);
}

void lexer_unexpected(const Lexer *lexer, const char *expected) {
  Token token = lexer->token;
  if (token.kind == TOKEN_END) {
    lexer_error(lexer, token.location, "expected %s, found the end of the file", expected);
  }
  unsigned char first = (unsigned char)*token.text;
  if (first > '~') {
    lexer_error(lexer, token.location,
                "expected %s, found the byte 0x%02x; only comments and strings may go beyond "
                "ASCII, so look for a curly quote or a special space",
                expected, first);
  }
  if (first <= ' ') {
    lexer_error(lexer, token.location, "expected %s, found the byte 0x%02x", expected, first);
  }
  lexer_error(lexer, token.location, "expected %s, found %s'%.*s'%s", expected,
              token.kind == TOKEN_KEYWORD ? "the reserved word " : "",
              token.length < MAX_QUOTED_BYTES ? (int)token.length : MAX_QUOTED_BYTES, token.text,
              syntax_hint(token.text, token.length));
}

static void skip_name(TextCursor *source) {
  while (is_name_character(source_peek(source, 0))) {
    source_advance(source, 1);
  }
}

// Steps over a literal, with any points, the sign of an exponent, and the colon before a NaN's
// payload.
static void skip_literal(TextCursor *source) {
  source_advance(source, 1);
  for (;;) {
    skip_name(source);
    char next = source_peek(source, 0);
    bool is_sign = (next == '-' || next == '+') && strchr("eEpP", source->next[-1]);
    if (next != '.' && !is_sign && !source_starts_with(source, ":0x")) {
      return;
    }
    source_advance(source, 1);
  }
}

static void skip_string(Lexer *lexer) {
  TextCursor *source = &lexer->source;
  Location start = source->location;
  source_advance(source, 1);
  while (source_peek(source, 0) != '"') {
    if (source_is_done(source) || ends_line(source->next, source->end)) {
      lexer_error(lexer, start, "this string has no closing quote");
    }
    source_advance(source, source_peek(source, 0) == '\\' ? 2 : 1);
  }
  source_advance(source, 1);
}

static TokenKind skip_word(TextCursor *source) {
  Token word = {.text = source->next};
  skip_name(source);
  word.length = (size_t)(source->next - word.text);
  if (!is_reserved_word(word.text, word.length)) {
    return TOKEN_NAME;
  }
  if (source_peek(source, 0) == '.') {
    skip_literal(source);
    return TOKEN_LITERAL;
  }
  return token_is(word, "true") || token_is(word, "false") ? TOKEN_LITERAL : TOKEN_KEYWORD;
}

static TokenKind skip_token(Lexer *lexer) {
  TextCursor *source = &lexer->source;
  char first = source_peek(source, 0);
  if (source_is_done(source)) {
    return TOKEN_END;
  }
  if (is_digit(first) || (first == '-' && is_name_character(source_peek(source, 1)))) {
    skip_literal(source);
    return TOKEN_LITERAL;
  }
  if (is_name_character(first)) {
    return skip_word(source);
  }
  if (first == '"') {
    skip_string(lexer);
    return TOKEN_STRING;
  }
  bool is_pair = source_starts_with(source, "#[") || source_starts_with(source, "->") ||
                 source_starts_with(source, "/*");
  source_advance(source, is_pair ? 2 : 1);
  return TOKEN_SYMBOL;
}

Token lexer_take(Lexer *lexer) {
  Token taken = lexer->token;
  source_skip_space(&lexer->source, "//");
  Token token = {.text = lexer->source.next, .location = lexer->source.location};
  token.kind = skip_token(lexer);
  token.length = (size_t)(lexer->source.next - token.text);
  lexer->token = token;
  return taken;
}

Lexer lexer_open(Module *module, const char *file, const char *text, size_t length) {
  Lexer lexer = {.module = module, .source = source_open(module, file, text, length)};
  lexer_take(&lexer);
  return lexer;
}

bool token_is(Token token, const char *spelling) {
  return strlen(spelling) == token.length && memcmp(token.text, spelling, token.length) == 0;
}

bool lexer_accept(Lexer *lexer, const char *spelling) {
  if (!token_is(lexer->token, spelling)) {
    return false;
  }
  lexer_take(lexer);
  return true;
}

void lexer_expect(Lexer *lexer, const char *spelling) {
  if (!lexer_accept(lexer, spelling)) {
    lexer_unexpected(lexer, arena_format(&lexer->module->arena, "'%s'", spelling));
  }
}

static Token take_kind(Lexer *lexer, TokenKind kind, const char *expected) {
  if (lexer->token.kind != kind) {
    lexer_unexpected(lexer, expected);
  }
  return lexer_take(lexer);
}

const char *lexer_name(Lexer *lexer, const char *expected) {
  Token token = take_kind(lexer, TOKEN_NAME, expected);
  return arena_string(&lexer->module->arena, token.text, token.length);
}

Value *lexer_literal(Lexer *lexer, const char *expected) {
  Token token = take_kind(lexer, TOKEN_LITERAL, expected);
  return literal_parse(lexer->module, token.location, token.text, token.length);
}

// Reads \uXXXX.
static uint32_t read_code_unit(const Lexer *lexer, TextCursor *source) {
  static const char digits[] = "0123456789abcdef0123456789ABCDEF";
  uint32_t unit = 0;
  for (size_t i = 0; i < 4; i++) {
    const char *digit = memchr(digits, source_peek(source, 2 + i), sizeof digits - 1);
    if (!digit) {
      lexer_error(lexer, source->location, "expected four hexadecimal digits after \\u");
    }
    unit = 16 * unit + (uint32_t)(digit - digits) % 16;
  }
  source_advance(source, strlen("\\uXXXX"));
  return unit;
}

static bool is_surrogate(uint32_t unit, uint32_t half) {
  return unit >> SURROGATE_BITS == half >> SURROGATE_BITS;
}

static uint32_t read_code_point(const Lexer *lexer, TextCursor *source) {
  Location start = source->location;
  uint32_t first = read_code_unit(lexer, source);
  if (!is_surrogate(first, HIGH_SURROGATE) && !is_surrogate(first, LOW_SURROGATE)) {
    return first;
  }
  uint32_t second = source_starts_with(source, "\\u") ? read_code_unit(lexer, source) : 0;
  if (!is_surrogate(first, HIGH_SURROGATE) || !is_surrogate(second, LOW_SURROGATE)) {
    lexer_error(lexer, start, "this escape is half of a surrogate pair");
  }
  return 0x10000 + ((first - HIGH_SURROGATE) << SURROGATE_BITS) + (second - LOW_SURROGATE);
}

static void read_escape(const Lexer *lexer, TextCursor *source, Text *text) {
  static const char letters[] = "\"\\/bfnrt";
  static const char meanings[] = "\"\\/\b\f\n\r\t";
  if (source_peek(source, 1) == 'u') {
    text_append_code_point(text, read_code_point(lexer, source));
    return;
  }
  const char *letter = memchr(letters, source_peek(source, 1), sizeof letters - 1);
  if (!letter) {
    lexer_error(lexer, source->location, "unknown escape; strings have the escapes of JSON");
  }
  text_append_bytes(text, meanings + (letter - letters), 1);
  source_advance(source, 2);
}

Value *lexer_string(Lexer *lexer, const char *expected) {
  Token token = take_kind(lexer, TOKEN_STRING, expected);
  TextCursor source = {token.text, token.text + token.length - 1, token.location};
  source_advance(&source, 1);
  Text text = {.arena = &lexer->module->arena};
  while (!source_is_done(&source)) {
    if (*source.next == '\\') {
      read_escape(lexer, &source, &text);
    } else {
      text_append_bytes(&text, source.next, 1);
      source_advance(&source, 1);
    }
  }
  return module_string(lexer->module, text_string(&text), text.length);
}
