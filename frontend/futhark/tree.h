// The syntax tree of Futhark's SOACS-level IR, as far as it matters to heddle.
#ifndef HEDDLE_FRONTEND_FUTHARK_TREE_H
#define HEDDLE_FRONTEND_FUTHARK_TREE_H

#include "ir/ir.h"

// A name or a literal. It is neither for `()`, for a wildcard, and for a size such as `?0`.
typedef struct {
  const char *name;
  Value *literal;
} FutharkOperand;

typedef VECTOR(FutharkOperand) FutharkOperands;
typedef VECTOR(const char *) FutharkNames;

typedef struct {
  // Units, arrays of units and accumulators hold no data, so they become no value.
  bool is_erased;
  Scalar scalar;
  FutharkOperands sizes;
  const char *accumulator; // The certificate that identifies one.
} WrittenType;

typedef struct {
  const char *name; // Null for the result of a lambda or a function.
  WrittenType type;
} FutharkVariable;

typedef VECTOR(FutharkVariable) FutharkVariables;
typedef VECTOR(struct Statement *) Statements;

typedef struct {
  Statements statements;
  FutharkOperands results;
} Body;

typedef struct {
  FutharkVariables parameters;
  FutharkVariables results;
  Body body;
} Lambda;

// A scan, a reduction, or the target of a scatter, a histogram or an accumulator.
typedef struct {
  Lambda *lambda; // Null if values overwrite.
  FutharkOperands neutrals;
  bool is_commutative;
  FutharkOperands destinations;
  size_t rank;   // How many indices a write has.
  size_t writes; // How many each element of a scatter or a histogram makes.
} FutharkOperator;

typedef VECTOR(FutharkOperator) FutharkOperators;

// `start`, or `start :+ count * stride`. A flat slice has one start, and then spans.
typedef struct {
  bool is_span;
  FutharkOperand start;
  FutharkOperand count;
  FutharkOperand stride;
} Subscript;

typedef struct {
  FutharkOperands pattern;
  Body body;
} FutharkCase;

// Each is listed with what its `operands` are.
typedef enum {
  FORM_ALIAS,      // The value.
  FORM_APPLY,      // The arguments of `callee`, a function or a primitive.
  FORM_ASSERT,     // The condition, then the parts of the message.
  FORM_ARRAY,      // The rows.
  FORM_IOTA,       // The count, the start and the step.
  FORM_REPLICATE,  // The row.
  FORM_SCRATCH,    // None.
  FORM_COPY,       // The array.
  FORM_OPAQUE,     // The value.
  FORM_RESHAPE,    // The array.
  FORM_REARRANGE,  // The array, then the permutation.
  FORM_CONCAT,     // The axis, then the arrays.
  FORM_INDEX,      // The array.
  FORM_UPDATE,     // The array, then the new value.
  FORM_UPDATE_ACC, // The indices. What is written is in `inputs`.
  FORM_IF,         // The condition.
  FORM_MATCH,      // What is matched.
  FORM_FOR,        // The initial values.
  FORM_WHILE,      // The initial values.
  FORM_SCREMA,     // None.
  FORM_STREAM,     // The initial values.
  FORM_SCATTER,    // None. A histogram is a scatter whose targets have operators.
  FORM_WITH_ACC,   // None.
} Form;

// Shapes that the pattern's types also give are left out.
typedef struct Statement {
  Form form;
  Location location;
  unsigned flags;
  FutharkNames certificates;
  FutharkVariables pattern;
  FutharkOperands operands;
  const char *callee;
  Location origin; // Of an assertion, in the Futhark source.

  VECTOR(Subscript) subscripts;
  bool is_flat;
  bool ignores_out_of_range;

  VECTOR(FutharkCase) cases; // The last is the default.

  // The width and arrays of a parallel op. For a loop, `width` is its bound or its condition.
  FutharkOperand width;
  FutharkOperands inputs;
  Lambda lambda; // Also a loop's body, whose first parameter is its counter if it has one.
  FutharkOperators scans;
  FutharkOperators reductions;
  FutharkOperators targets;
} Statement;

// For each value that crosses an entry point, whether the caller sees it as unsigned.
typedef VECTOR(bool) Signs;

typedef struct {
  Statement *statement;
  FutharkNames mentions; // Every name in its text.
} Constant;

typedef struct {
  const char *name;
  Location location;
  unsigned flags;
  Lambda lambda;
  FutharkNames mentions;
  const char *entry_name; // Null unless it is an entry point.
  Signs parameter_signs;
  Signs result_signs;
} Definition;

typedef struct {
  VECTOR(Constant) constants;
  VECTOR(Definition) definitions;
  size_t statement_count; // At all depths.
} FutharkProgram;

// The tree lives in `scratch`, and its literals in the module.
FutharkProgram futhark_parse(Module *module, Arena *scratch, const char *file, const char *text,
                             size_t length);

// Ends the message for anything that another version of Futhark might print.
#define VERSION_ADVICE                                                                             \
  "; heddle reads what 'futhark dev --standard' prints in Futhark 0.25.27, and other versions "    \
  "have another syntax"

#endif
