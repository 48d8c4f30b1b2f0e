// The words and small phrases of Futhark's IR text. Names may be made of operator characters, so
// the text is split only at space and at brackets and other punctuation.
#ifndef HEDDLE_FRONTEND_FUTHARK_READER_H
#define HEDDLE_FRONTEND_FUTHARK_READER_H

#include "frontend/futhark/tree.h"
#include "frontend/source.h"

typedef struct {
  Module *module;
  Arena *scratch;
  TextCursor source; // Always at the start of a token.
  FutharkNames mentions;
  size_t depth;
  size_t statement_count;
} FutharkReader;

FutharkReader reader_open(Module *module, Arena *scratch, TextCursor source);
_Noreturn void reader_unexpected(const FutharkReader *reader, const char *expected);
void skip_token(FutharkReader *reader);
bool is_at(const FutharkReader *reader, const char *token);
bool is_at_operand(const FutharkReader *reader);
bool accept(FutharkReader *reader, const char *token);
void expect(FutharkReader *reader, const char *token);
// Consumes the start of a word, as in the "concat@" of "concat@0".
bool accept_prefix(FutharkReader *reader, const char *prefix);
// Consumes everything up to and including the bracket that closes one already consumed.
void skip_brackets(FutharkReader *reader, const char *open, const char *close);
// Steps through a list whose opening bracket is consumed, and consumes the closing one:
//   for (size_t i = 0; has_item(reader, i, "}"); i++) ...
bool has_item(FutharkReader *reader, size_t position, const char *close);

const char *read_word(FutharkReader *reader, const char *expected);
Value *read_string(FutharkReader *reader);
// A number with no suffix, as an i64 literal.
Value *read_count(FutharkReader *reader);
FutharkNames read_certificates(FutharkReader *reader);
// Returns those that heddle acts on, as flags.
unsigned read_attributes(FutharkReader *reader);
FutharkOperand read_operand(FutharkReader *reader);
FutharkOperands read_operands(FutharkReader *reader, const char *open, const char *close);
FutharkOperands read_shape(FutharkReader *reader);
WrittenType read_type(FutharkReader *reader);
FutharkVariable read_variable(FutharkReader *reader);
FutharkVariables read_variables(FutharkReader *reader, const char *open, const char *close);
// ": {type, ...}"
FutharkVariables read_result_types(FutharkReader *reader);

// statements.c

Statement *read_statement(FutharkReader *reader);
// A body in braces.
Body read_block(FutharkReader *reader);

#endif
