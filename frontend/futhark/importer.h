// Turns the syntax tree into source-level IR, through the builder.
//
// Futhark has made every check explicit, so all ops are #[unchecked], and an access takes the
// tokens of its certificates as guards. Each array has exactly the sizes that its Futhark type
// names, with a `coerce` where inference gives others.
//
// Units and accumulators are *erased*: they hold no data, and are left out of every list. A list of
// variables and a list of operands for them have the same types, so they still line up.
#ifndef HEDDLE_FRONTEND_FUTHARK_IMPORTER_H
#define HEDDLE_FRONTEND_FUTHARK_IMPORTER_H

#include "frontend/futhark/tree.h"
#include "frontend/scope.h"
#include "ir/builder.h"

// A Futhark function takes the constants that it uses as further arguments, so that only entry
// points compute them.
typedef struct {
  const Definition *definition;
  Function *function; // Null if it takes an accumulator: its body then replaces each call.
  FutharkVariables constants;
  bool is_started;
  bool is_done;
} ImportedCallee;

// The state of importing one function.
typedef struct {
  Builder builder;
  Arena *scratch;
  const Dictionary *callees; // By name. Those that this function mentions are imported.
  NameScope values;
  NameScope accumulators; // By certificate.
  size_t depth;           // Of the lazy statements that are being emitted.
  size_t nesting; // Of the bodies that are open, those of callees that are imported in place too.
  size_t statements_left; // That may still be emitted.
} Importer;

// bindings.c

_Noreturn void import_error(const Importer *importer, const char *format, ...) PRINTF_LIKE(2);
// Null if the operand is erased.
Value *lookup(Importer *importer, FutharkOperand operand);
// For an operand that cannot be erased.
Value *lookup_data(Importer *importer, FutharkOperand operand);
Values lookup_all(Importer *importer, FutharkOperands operands);
// Removes the first `count` values of a list, and returns them.
Values take_values(const Importer *importer, Values *values, size_t count);
// Returns the array with the written sizes. One that is written `?0` stays as it is.
Value *conform(Importer *importer, Value *array, WrittenType type);
// Binds one name, as it is. The value is null if it is erased.
void bind_name(Importer *importer, const char *name, Value *value);
// Binds the name of an assertion's result.
void bind_certificate(Importer *importer, const char *name, Op *assertion);
// The tokens of a statement's certificates. There are none unless each comes straight from an
// assertion, and the statement then waits for every earlier one.
Values certificate_tokens(Importer *importer, const Statement *statement);
// Binds a *lazy* statement, which is emitted where it is used and not where it is written. Futhark
// hoists views out of branches and loops, to places where their sizes may be false or out of
// bounds, and heddle does not allow those.
void bind_lazy(Importer *importer, const Statement *statement);
void bind_variables(Importer *importer, FutharkVariables variables, Values values);
// Binds the parameters, imports the body, and returns its results.
Values import_lambda(Importer *importer, const Lambda *lambda, Values arguments);

// control.c

// Counts a statement that is about to be emitted, and rejects the program once there are too many.
// A lazy statement or a callee may be emitted many times.
void count_statement(Importer *importer);
void import_statement(Importer *importer, const Statement *statement);
// For the forms that have one result and no effect.
Value *import_value(Importer *importer, const Statement *statement);
Values import_body(Importer *importer, const Body *body);

// arrays.c: each gives the value of a statement whose pattern is one variable, not erased.

Value *import_iota(Importer *importer, const Statement *statement);
Value *import_replicate(Importer *importer, const Statement *statement);
Value *import_scratch(Importer *importer, const Statement *statement);
Value *import_reshape(Importer *importer, const Statement *statement);
Value *import_rearrange(Importer *importer, const Statement *statement);
Value *import_concat(Importer *importer, const Statement *statement);
Value *import_index(Importer *importer, const Statement *statement);
Value *import_update(Importer *importer, const Statement *statement);

// parallel.c

Values import_screma(Importer *importer, const Statement *statement);
Values import_stream(Importer *importer, const Statement *statement);
Values import_scatter(Importer *importer, const Statement *statement);
Values import_with_acc(Importer *importer, const Statement *statement);
// For a call of a function that takes accumulators.
Values import_with_accumulators(Importer *importer, const Definition *callee,
                                FutharkOperands operands);
void import_update_acc(Importer *importer, const Statement *statement);

#endif
