// What the parts of the .hed parser share. It is recursive descent, and builds ops as it reads.
#ifndef HEDDLE_FRONTEND_HED_PARSER_H
#define HEDDLE_FRONTEND_HED_PARSER_H

#include "frontend/hed/lexer.h"
#include "frontend/scope.h"
#include "ir/builder.h"

typedef struct {
  Lexer lexer;
  Builder builder; // Its attributes say whether an #[unchecked] covers the cursor.
  Arena *scratch;
  NameScope functions;
  NameScope values;
  Map undecided_sizes; // Of the current function's loops, where a binder has no type.
  size_t depth;
} Parser;

// attributes.c

typedef struct {
  Attributes kept;
  bool is_checked; // #[checked] ends the cover of an outer #[unchecked].
  bool is_builtin; // #[builtin] means the op, even where a function shadows it.
  // For functions.
  Level level;
  uint32_t threads;
  const char *name; // #[name("...")] gives one a name that the grammar cannot spell.
} WrittenAttributes;

// Each adds what it reads to `written`.
void parse_op_attributes(Parser *parser, WrittenAttributes *written);
void parse_function_attributes(Parser *parser, WrittenAttributes *written);
// Makes the ops that are built from here on checked or unchecked, if the attributes say either.
void cover_with(Parser *parser, const WrittenAttributes *written);
void apply_attributes(Attributes *attributes, const WrittenAttributes *written);

// binders.c

// A name, a literal or, for `?`, neither.
typedef struct {
  const char *name;
  Value *literal;
  Location location;
} WrittenSize;

typedef struct {
  const char *name; // Null for `_`, and for a function's result.
  Location location;
  bool has_type;
  bool is_token;
  Scalar scalar;
  VECTOR(WrittenSize) sizes;
} Binder;

typedef VECTOR(Binder) Binders;

Scalar parse_scalar_type(Parser *parser);
Binder parse_type(Parser *parser);
Binders parse_binders(Parser *parser);
// The same for a statement, whose last binder may be a token.
Binders parse_statement_binders(Parser *parser);
Value *find_value(const Parser *parser, const char *name, Location location);
Value *find_token(const Parser *parser, const char *name, Location location);
// Brings names into scope. A value whose written sizes are not the inferred ones is coerced.
void bind_values(Parser *parser, Binders binders, Values values);
void bind_token(Parser *parser, Binder binder, Value *token);
// The same for the region that was just begun, deciding which of a loop's sizes may change.
void bind_parameters(Parser *parser, Binders binders, Values parameters);
// Adds parameters and results to a function, and leaves the parameters' names in scope.
void declare_signature(Parser *parser, Function *function, Binders parameters, Binders results);

// code.c

// Fills and ends the region at the cursor. Returns the location of its `yield`.
Location parse_block(Parser *parser);

#endif
