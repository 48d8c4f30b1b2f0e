#include "frontend/futhark/reader.h"

#include "ir/syntax.h"

#include <stdlib.h>
#include <string.h>

static bool is_word_character(char character) {
  return (unsigned char)character > ' ' && !strchr("()[]{},:;\"\\#", character);
}

static size_t string_length(const TextCursor *source) {
  size_t length = 1;
  while (source_peek(source, length) != '"' && source_peek(source, length) != '\0') {
    length += source_peek(source, length) == '\\' && source_peek(source, length + 1) ? 2 : 1;
  }
  return length + (source_peek(source, length) == '"');
}

// The length of the word at the cursor. The name of a size may hold any text between "<{" and "}>".
static size_t word_length(const TextCursor *source) {
  size_t length = 0;
  for (size_t depth = 0; source_peek(source, length) != '\0'; length++) {
    char first = source_peek(source, length);
    char second = source_peek(source, length + 1);
    if (first == '<' && second == '{') {
      depth++;
    } else if (first == '}' && second == '>' && depth > 0) {
      depth--;
    } else if (depth == 0 && !is_word_character(first)) {
      break;
    }
  }
  return length;
}

static size_t token_length(const TextCursor *source) {
  if (source_is_done(source)) {
    return 0;
  }
  if (*source->next == '"') {
    return string_length(source);
  }
  if (source_starts_with(source, ":+") || source_starts_with(source, "#[") ||
      source_starts_with(source, "#{")) {
    return 2;
  }
  return is_word_character(*source->next) ? word_length(source) : 1;
}

static void advance(FutharkReader *reader, size_t count) {
  source_advance(&reader->source, count);
  source_skip_space(&reader->source, "-- ");
}

FutharkReader reader_open(Module *module, Arena *scratch, TextCursor source) {
  FutharkReader reader = {.module = module, .scratch = scratch, .source = source};
  advance(&reader, 0);
  return reader;
}

// The next token, without consuming it. It is empty at the end of the text.
static const char *peek_token(const FutharkReader *reader) {
  return arena_string(reader->scratch, reader->source.next, token_length(&reader->source));
}

void skip_token(FutharkReader *reader) {
  advance(reader, token_length(&reader->source));
}

void reader_unexpected(const FutharkReader *reader, const char *expected) {
  const char *found = source_is_done(&reader->source)
                          ? "the end of the file"
                          : arena_format(reader->scratch, "'%.60s'", peek_token(reader));
  trap_raise(reader->module->trap, STATUS_REJECTED, reader->source.location,
             "expected %s, found %s" VERSION_ADVICE, expected, found);
}

bool is_at(const FutharkReader *reader, const char *token) {
  return source_starts_with(&reader->source, token) &&
         token_length(&reader->source) == strlen(token);
}

bool accept(FutharkReader *reader, const char *token) {
  return is_at(reader, token) && accept_prefix(reader, token);
}

bool accept_prefix(FutharkReader *reader, const char *prefix) {
  if (!source_starts_with(&reader->source, prefix)) {
    return false;
  }
  advance(reader, strlen(prefix));
  return true;
}

void expect(FutharkReader *reader, const char *token) {
  if (!accept(reader, token)) {
    reader_unexpected(reader, arena_format(reader->scratch, "'%s'", token));
  }
}

void skip_brackets(FutharkReader *reader, const char *open, const char *close) {
  for (size_t depth = 1; depth > 0; skip_token(reader)) {
    if (source_is_done(&reader->source)) {
      expect(reader, close);
    }
    depth += is_at(reader, open);
    depth -= is_at(reader, close);
  }
}

bool has_item(FutharkReader *reader, size_t position, const char *close) {
  if (accept(reader, close)) {
    return false;
  }
  if (position > 0 && !accept(reader, ",")) {
    reader_unexpected(reader, arena_format(reader->scratch, "',' or '%s'", close));
  }
  return true;
}

const char *read_word(FutharkReader *reader, const char *expected) {
  if (!is_word_character(source_peek(&reader->source, 0))) {
    reader_unexpected(reader, expected);
  }
  const char *word = peek_token(reader);
  skip_token(reader);
  return word;
}

// A name ends in an underscore and a number.
static bool is_at_name(const FutharkReader *reader) {
  const char *word = reader->source.next;
  size_t length = word_length(&reader->source);
  size_t stem = length;
  while (stem > 0 && is_digit(word[stem - 1])) {
    stem--;
  }
  return stem > 0 && stem < length && word[stem - 1] == '_';
}

static bool is_at_literal(const FutharkReader *reader) {
  TextCursor rest = reader->source;
  source_advance(&rest, source_starts_with(&rest, "-"));
  bool is_named_float = source_peek(&rest, 0) == 'f' && source_peek(&rest, strlen("f32")) == '.';
  return is_digit(source_peek(&rest, 0)) || is_named_float || is_at(reader, "true") ||
         is_at(reader, "false");
}

bool is_at_operand(const FutharkReader *reader) {
  return is_at_name(reader) || is_at_literal(reader) || source_starts_with(&reader->source, "()");
}

static const char *read_name(FutharkReader *reader) {
  if (!is_at_name(reader)) {
    reader_unexpected(reader, "a name");
  }
  const char *name = read_word(reader, "a name");
  VECTOR_PUSH(reader->scratch, &reader->mentions, name);
  return name;
}

// Haskell's escapes, less the named control characters, which stay as they are written.
static const char *read_escape(const char *escape, Text *text) {
  static const char letters[] = "\"\\'abfnrtv";
  static const char meanings[] = "\"\\'\a\b\f\n\r\t\v";
  const unsigned long last_code_point = 0x10ffff;
  const char *letter = memchr(letters, escape[1], sizeof letters - 1);
  if (letter || escape[1] == '&') {
    text_append_bytes(text, letter ? meanings + (letter - letters) : "", letter != NULL);
    return escape + 2;
  }
  char *end = NULL;
  unsigned long code = strtoul(escape + 1, &end, 10);
  if (is_digit(escape[1]) && code <= last_code_point) {
    text_append_code_point(text, (uint32_t)code);
    return end;
  }
  text_append(text, "\\");
  return escape + 1;
}

Value *read_string(FutharkReader *reader) {
  const char *next = peek_token(reader);
  if (*next++ != '"') {
    reader_unexpected(reader, "a string");
  }
  Text text = {.arena = reader->scratch};
  while (*next && *next != '"') {
    if (*next == '\\') {
      next = read_escape(next, &text);
    } else {
      text_append_bytes(&text, next++, 1);
    }
  }
  skip_token(reader);
  return module_string(reader->module, text_string(&text), text.length);
}

static Value *read_literal(FutharkReader *reader) {
  Location location = reader->source.location;
  const char *word = read_word(reader, "a literal");
  return literal_parse(reader->module, location, word, strlen(word));
}

Value *read_count(FutharkReader *reader) {
  const char *word = peek_token(reader);
  if (!*word || word[strspn(word, "0123456789")] != '\0') {
    reader_unexpected(reader, "a number");
  }
  return read_literal(reader);
}

FutharkNames read_certificates(FutharkReader *reader) {
  FutharkNames names = {0};
  if (accept(reader, "#{")) {
    for (size_t i = 0; has_item(reader, i, "}"); i++) {
      VECTOR_PUSH(reader->scratch, &names, read_name(reader));
    }
  }
  return names;
}

// The flags for an attribute that restricts code versions. It reads from a copy of the reader,
// since the caller skips the whole attribute.
static unsigned version_flags(FutharkReader reader) {
  if (!accept(&reader, "incremental_flattening") || !accept(&reader, "(")) {
    return 0;
  }
  unsigned flags = 0;
  flags |= is_at(&reader, "no_outer") ? FLAG_NO_THREAD_VERSION : 0;
  flags |= is_at(&reader, "no_intra") ? FLAG_NO_TEAM_VERSION : 0;
  flags |= is_at(&reader, "only_intra") ? FLAG_TEAM_VERSION : 0;
  flags |= is_at(&reader, "only_inner") ? FLAG_NO_THREAD_VERSION | FLAG_NO_TEAM_VERSION : 0;
  return flags;
}

unsigned read_attributes(FutharkReader *reader) {
  unsigned flags = 0;
  while (accept(reader, "#[")) {
    flags |= is_at(reader, "sequential") ? FLAG_SEQUENTIAL : 0;
    flags |= is_at(reader, "sequential_outer") ? FLAG_SEQUENTIAL_OUTER : 0;
    flags |= is_at(reader, "sequential_inner") ? FLAG_SEQUENTIAL_INNER : 0;
    flags |= is_at(reader, "noinline") ? FLAG_NOINLINE : 0;
    flags |= version_flags(*reader);
    skip_brackets(reader, "[", "]");
  }
  return flags;
}

FutharkOperand read_operand(FutharkReader *reader) {
  // Those of a result are not needed: an op that names none waits for every earlier assertion.
  read_certificates(reader);
  if (is_at_name(reader)) {
    return (FutharkOperand){.name = read_name(reader)};
  }
  if (is_at_literal(reader)) {
    return (FutharkOperand){.literal = read_literal(reader)};
  }
  if (!accept_prefix(reader, "()") && !accept(reader, "_")) {
    reader_unexpected(reader, "a name or a constant");
  }
  return (FutharkOperand){0};
}

FutharkOperands read_operands(FutharkReader *reader, const char *open, const char *close) {
  expect(reader, open);
  FutharkOperands operands = {0};
  while (has_item(reader, operands.count, close)) {
    VECTOR_PUSH(reader->scratch, &operands, read_operand(reader));
  }
  return operands;
}

FutharkOperands read_shape(FutharkReader *reader) {
  FutharkOperands sizes = {0};
  while (accept(reader, "[")) {
    FutharkOperand size = {0};
    if (accept_prefix(reader, "?")) {
      read_count(reader);
    } else if (!is_at(reader, "]")) {
      size = read_operand(reader);
    }
    VECTOR_PUSH(reader->scratch, &sizes, size);
    expect(reader, "]");
    if (sizes.count > MAX_SOURCE_RANK) {
      trap_raise(reader->module->trap, STATUS_REJECTED, reader->source.location,
                 "an array may have at most %d axes", MAX_SOURCE_RANK);
    }
  }
  return sizes;
}

WrittenType read_type(FutharkReader *reader) {
  accept_prefix(reader, "*");
  WrittenType type = {.sizes = read_shape(reader), .is_erased = true};
  if (accept(reader, "acc")) {
    expect(reader, "(");
    type.accumulator = read_name(reader);
    skip_brackets(reader, "(", ")");
  } else if (!accept(reader, "unit")) {
    if (!scalar_from_name(reader->source.next, token_length(&reader->source), &type.scalar) ||
        !scalar_is(type.scalar, CLASS_DATA)) {
      reader_unexpected(reader, "a type");
    }
    type.is_erased = false;
    skip_token(reader);
  }
  // A note on what a function's result may alias.
  if (accept_prefix(reader, "#(")) {
    skip_brackets(reader, "(", ")");
  }
  return type;
}

FutharkVariable read_variable(FutharkReader *reader) {
  read_attributes(reader);
  const char *name = read_name(reader);
  expect(reader, ":");
  return (FutharkVariable){name, read_type(reader)};
}

FutharkVariables read_variables(FutharkReader *reader, const char *open, const char *close) {
  expect(reader, open);
  FutharkVariables variables = {0};
  while (has_item(reader, variables.count, close)) {
    VECTOR_PUSH(reader->scratch, &variables, read_variable(reader));
  }
  return variables;
}

FutharkVariables read_result_types(FutharkReader *reader) {
  expect(reader, ":");
  expect(reader, "{");
  FutharkVariables results = {0};
  while (has_item(reader, results.count, "}")) {
    VECTOR_PUSH(reader->scratch, &results, (FutharkVariable){.type = read_type(reader)});
  }
  return results;
}
