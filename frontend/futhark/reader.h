// The words and small phrases of Futhark's IR text. Names may be made of operator characters, so
// the text is split only at space and at brackets and other punctuation.
#ifndef HEDDLE_FRONTEND_FUTHARK_READER_H
#define HEDDLE_FRONTEND_FUTHARK_READER_H

#include "frontend/futhark/tree.h"
#include "frontend/source.h"

typedef struct {
  Module *module;
  Arena *scratch;
  Source source; // Always at the start of a token.
  Names mentions;
  size_t depth;
  size_t statement_count;
} Reader;

Reader reader_open(Module *module, Arena *scratch, Source source);
_Noreturn void reader_unexpected(const Reader *reader, const char *expected);
void skip_token(Reader *reader);
bool is_at(const Reader *reader, const char *token);
bool is_at_operand(const Reader *reader);
bool accept(Reader *reader, const char *token);
void expect(Reader *reader, const char *token);
// Consumes the start of a word, as in the "concat@" of "concat@0".
bool accept_prefix(Reader *reader, const char *prefix);
// Consumes everything up to and including the bracket that closes one already consumed.
void skip_brackets(Reader *reader, const char *open, const char *close);
// Steps through a list whose opening bracket is consumed, and consumes the closing one:
//   for (size_t i = 0; has_item(reader, i, "}"); i++) ...
bool has_item(Reader *reader, size_t position, const char *close);

const char *read_word(Reader *reader, const char *expected);
Value *read_string(Reader *reader);
// A number with no suffix, as an i64 literal.
Value *read_count(Reader *reader);
Names read_certificates(Reader *reader);
// Returns those that heddle acts on, as flags.
unsigned read_attributes(Reader *reader);
Operand read_operand(Reader *reader);
Operands read_operands(Reader *reader, const char *open, const char *close);
Operands read_shape(Reader *reader);
WrittenType read_type(Reader *reader);
Variable read_variable(Reader *reader);
Variables read_variables(Reader *reader, const char *open, const char *close);
// ": {type, ...}"
Variables read_result_types(Reader *reader);

// statements.c

Statement *read_statement(Reader *reader);
// A body in braces.
Body read_block(Reader *reader);

#endif
