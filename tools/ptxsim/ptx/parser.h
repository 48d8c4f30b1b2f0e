// The state and the helpers that the files of the parser share.
#ifndef PTXSIM_PARSER_H
#define PTXSIM_PARSER_H

#include "ptx/module.h"

#include <setjmp.h>

typedef struct {
  const char *start;
  uint32_t length;
} Text;

// The arguments that print a Text through "%.*s".
#define TEXT(text) (int)(text).length, (text).start

typedef enum {
  TOKEN_END,
  TOKEN_WORD, // A name, a directive or a whole mnemonic, with its dots.
  TOKEN_NUMBER,
  TOKEN_STRING,
  TOKEN_PUNCTUATION,
} TokenKind;

typedef struct {
  TokenKind kind;
  Text text;
  uint32_t line;
} Token;

typedef enum {
  SYMBOL_REGISTER,
  SYMBOL_REGISTER_RANGE,
  SYMBOL_VARIABLE,
  SYMBOL_FUNCTION,
  SYMBOL_LABEL,
  SYMBOL_BRANCH_TARGETS,
} SymbolKind;

typedef struct Symbol {
  Text name;
  SymbolKind kind;
  Type type;
  uint32_t index; // A register, the first of a range, or a label's instruction.
  uint32_t count; // Of registers in a range, or of branch targets.
  Variable *variable;
  Function *function;
  Text *targets;
  uint32_t depth;
  struct Symbol *next_in_bucket, *previous;
} Symbol;

// A branch whose label is looked up when its scope closes.
typedef struct {
  Text label;
  uint32_t instruction, depth;
} Jump;

enum {
  SYMBOL_BUCKETS = 4096
};

typedef struct {
  const char *text, *cursor;
  uint32_t line;
  Token token;
  Module *module;
  Function *function;
  Operand carry;     // The function's condition-code register, once it is used.
  bool keeps_rolled; // Whether .pragma "nounroll" has come since the latest instruction.
  Symbol *buckets[SYMBOL_BUCKETS];
  Symbol *newest;
  uint32_t depth;
  VECTOR(Jump) jumps;
  VECTOR(uint8_t) initial; // The bytes of the initialiser being read.
  VECTOR(Text) labels;     // The list of branch targets being read.
  Table mnemonics;         // From the hash of a mnemonic to its Form.
  Arena scratch;
  LoadError *error;
  jmp_buf on_error;
} Parser;

// lexer.c
_Noreturn void parse_error(Parser *parser, const char *format, ...) PRINTF_LIKE(2);
_Noreturn void unexpected(Parser *parser, const char *wanted);
bool text_is(Text text, const char *spelling);
uint64_t text_hash(Text text);
void advance(Parser *parser);
void skip_line(Parser *parser);
bool looking_at(const Parser *parser, const char *spelling);
bool accept(Parser *parser, const char *spelling);
void expect(Parser *parser, const char *spelling);
Text expect_word(Parser *parser);
uint64_t parse_literal(Parser *parser, Type type);

// symbols.c
Symbol *declare(Parser *parser, Text name, SymbolKind kind);
Symbol *find_symbol(const Parser *parser, Text name);
Operand find_register(const Parser *parser, Text name, Type *type);
Operand new_registers(Parser *parser, uint64_t count);
Operand new_constant(Parser *parser, uint64_t value, Variable *base);
void open_scope(Parser *parser);
void close_scope(Parser *parser);
const char *keep_name(Parser *parser, Text name);

// mnemonic.c
typedef struct {
  Text mnemonic;
  Instruction instruction;
  const char *operands; // A letter for each; see the table of opcodes.
} Form;

Type type_named(Text name);
const Form *decode_mnemonic(Parser *parser, Text mnemonic);

// statement.c
void parse_instruction(Parser *parser);
void emit(Parser *parser, Instruction instruction);

// declaration.c
void parse_registers(Parser *parser);
bool looking_at_variable(const Parser *parser);
void parse_variables(Parser *parser, bool is_extern);
Variable *parse_parameter(Parser *parser);

#endif
