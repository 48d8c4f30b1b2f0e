// Functions, entry points and the constants that they share.
//
// An entry point takes and gives what its header lists, with the header's signs. The sizes that
// Futhark passes as further parameters come from the arrays, and its further results are dropped.
#include "frontend/parse.h"

#include "frontend/futhark/importer.h"
#include "frontend/source.h"

#include <stdlib.h>
#include <string.h>

// One of the variables that a constant's statement binds.
typedef struct {
  const FutharkVariable *variable;
  const Constant *constant;
  size_t position; // Among all of them.
} Global;

typedef struct {
  Map seen;
  VECTOR(const Global *) globals;
} Needs;

typedef struct {
  Module *module;
  Arena *scratch;
  FutharkProgram program;
  Dictionary callees;
  Dictionary globals;
  size_t depth; // Of the calls that are being followed.
} ProgramImporter;

static void import_function(ProgramImporter *context, ImportedCallee *callee);

static void add_need(const ProgramImporter *context, Needs *needs, const char *name) {
  const Global *global = name ? dictionary_get(&context->globals, name, strlen(name)) : NULL;
  if (global && set_add(&needs->seen, global)) {
    VECTOR_PUSH(context->scratch, &needs->globals, global);
  }
}

static int compare_positions(const void *left, const void *right) {
  size_t first = (*(const Global *const *)left)->position;
  size_t second = (*(const Global *const *)right)->position;
  return (first > second) - (first < second);
}

static void sort_needs(Needs *needs) {
  if (needs->globals.count > 0) {
    qsort((void *)needs->globals.at, needs->globals.count, sizeof(Global *), compare_positions);
  }
}

// Imports the functions among the names, and notes the constants among them and in those.
static void follow_mentions(ProgramImporter *context, FutharkNames mentions, Needs *needs) {
  for (size_t i = 0; i < mentions.count; i++) {
    add_need(context, needs, mentions.at[i]);
    ImportedCallee *callee =
        dictionary_get(&context->callees, mentions.at[i], strlen(mentions.at[i]));
    if (callee && set_add(&needs->seen, callee)) {
      import_function(context, callee);
      for (size_t k = 0; k < callee->constants.count; k++) {
        add_need(context, needs, callee->constants.at[k].name);
      }
    }
  }
}

// The constants that a function uses, with their sizes, in the order of their definitions.
static FutharkVariables used_constants(ProgramImporter *context, const Definition *definition) {
  Needs needs = {.seen.arena = context->scratch};
  follow_mentions(context, definition->mentions, &needs);
  for (size_t i = 0; i < needs.globals.count; i++) {
    FutharkOperands sizes = needs.globals.at[i]->variable->type.sizes;
    for (size_t axis = 0; axis < sizes.count; axis++) {
      add_need(context, &needs, sizes.at[axis].name);
    }
  }
  sort_needs(&needs);
  FutharkVariables used = {0};
  for (size_t i = 0; i < needs.globals.count; i++) {
    VECTOR_PUSH(context->scratch, &used, *needs.globals.at[i]->variable);
  }
  return used;
}

// The statements that an entry point must run first, in order.
static Statements needed_statements(ProgramImporter *context, const Definition *entry) {
  Needs needs = {.seen.arena = context->scratch};
  follow_mentions(context, entry->mentions, &needs);
  for (size_t i = 0; i < needs.globals.count; i++) {
    const Constant *constant = needs.globals.at[i]->constant;
    if (set_add(&needs.seen, constant)) {
      follow_mentions(context, constant->mentions, &needs);
    }
  }
  sort_needs(&needs);
  Statements statements = {0};
  for (size_t i = 0; i < needs.globals.count; i++) {
    const Constant *constant = needs.globals.at[i]->constant;
    if (i == 0 || constant != needs.globals.at[i - 1]->constant) {
      VECTOR_PUSH(context->scratch, &statements, constant->statement);
    }
  }
  return statements;
}

static Function *begin_function(ProgramImporter *context, const Definition *definition,
                                Importer *importer) {
  Attributes attributes = {.flags = FLAG_UNCHECKED, .location = definition->location};
  *importer = (Importer){
      .builder = {.module = context->module, .attributes = attributes, .is_front_end = true},
      .scratch = context->scratch,
      .callees = &context->callees,
      .statements_left = context->program.statement_count + MAX_INLINED_OPS,
      .values.meanings.map.arena = context->scratch,
      .accumulators.meanings.map.arena = context->scratch};
  const char *name = definition->entry_name ? definition->entry_name : definition->name;
  Function *function = function_begin(&importer->builder, name, LEVEL_SOURCE);
  function->is_entry = definition->entry_name != NULL;
  function->attributes.flags = FLAG_UNCHECKED | definition->flags;
  return function;
}

static Value *add_parameter(Importer *importer, Scalar scalar, size_t rank) {
  Type type = {scalar, values_repeat(importer->scratch, NULL, rank)};
  return function_add_parameter(&importer->builder, importer->builder.region->function, type);
}

static bool is_known_to_caller(const Value *size) {
  if (size->kind == VALUE_LITERAL) {
    return value_integer(size) >= 0;
  }
  return value_binder(size)->kind == VALUE_PARAMETER;
}

// Ends a function, whose results get the types of what it yields.
static void end_function(Importer *importer, Function *function, Values yields) {
  for (size_t i = 0; i < yields.count; i++) {
    Type type = {yields.at[i]->type.scalar,
                 values_copy(importer->scratch, yields.at[i]->type.sizes)};
    for (size_t axis = 0; axis < type.sizes.count; axis++) {
      if (!is_known_to_caller(type.sizes.at[axis])) {
        type.sizes.at[axis] = NULL;
      }
    }
    function_add_result(&importer->builder, function, type);
  }
  region_end(&importer->builder, yields);
}

static bool takes_accumulator(const Definition *definition) {
  FutharkVariables parameters = definition->lambda.parameters;
  for (size_t i = 0; i < parameters.count; i++) {
    if (parameters.at[i].type.accumulator) {
      return true;
    }
  }
  return false;
}

static void import_function(ProgramImporter *context, ImportedCallee *callee) {
  const Definition *definition = callee->definition;
  if (callee->is_done) {
    return;
  }
  if (callee->is_started || ++context->depth > MAX_NESTING) {
    trap_raise(context->module->trap, STATUS_REJECTED, definition->location,
               "'%s' is recursive, or is at the end of too many calls", definition->name);
  }
  callee->is_started = true;
  callee->constants = used_constants(context, definition);
  callee->is_done = true;
  context->depth--;
  if (takes_accumulator(definition)) {
    return;
  }
  Lambda lambda = definition->lambda;
  for (size_t i = 0; i < callee->constants.count; i++) {
    VECTOR_PUSH(context->scratch, &lambda.parameters, callee->constants.at[i]);
  }
  Importer importer;
  Function *function = begin_function(context, definition, &importer);
  for (size_t i = 0; i < lambda.parameters.count; i++) {
    WrittenType type = lambda.parameters.at[i].type;
    if (!type.is_erased) {
      add_parameter(&importer, type.scalar, type.sizes.count);
    }
  }
  end_function(&importer, function, import_lambda(&importer, &lambda, function->body->parameters));
  callee->function = function;
}

static Scalar with_sign(Scalar scalar, bool is_unsigned) {
  return is_unsigned && scalar_is(scalar, CLASS_SIGNED) ? scalar_unsigned(scalar_bytes(scalar))
                                                        : scalar;
}

static Value *cast_elements(Builder *builder, Value *value, Scalar to) {
  if (value->type.scalar == to) {
    return value;
  }
  if (!value_is_array(value)) {
    return emit_cast(builder, value, to);
  }
  Value *row = region_begin(builder, op_begin(builder, OP_MAP, VALUES(value))).at[0];
  return body_end(builder, VALUES(cast_elements(builder, row, to))).at[0];
}

// The variables that an entry point's header lists come last.
static FutharkVariables listed_variables(const Importer *importer, FutharkVariables variables,
                                         Signs signs) {
  if (signs.count > variables.count) {
    import_error(importer, "this entry point's header does not fit its function");
  }
  size_t unlisted = variables.count - signs.count;
  return signs.count > 0 ? (FutharkVariables){variables.at + unlisted, signs.count, 0}
                         : (FutharkVariables){0};
}

#define INVALID_SIZES "entry point arguments have invalid sizes: "

// Binds a size on its first appearance, and checks it on any other.
static void take_size(Importer *importer, FutharkOperand written, Value *actual) {
  Builder *builder = &importer->builder;
  if (written.name && !scope_find(&importer->values, written.name)) {
    bind_name(importer, written.name, actual);
    return;
  }
  Value *expected = lookup_data(importer, written);
  Value *is_equal = emit_binary(builder, OP_EQ, actual, expected);
  Value *opening = literal_string(builder, INVALID_SIZES "expected ");
  Value *middle = literal_string(builder, ", found ");
  emit_with(builder, OP_ASSERT, VALUES(is_equal), LABEL_MESSAGE,
            VALUES(opening, expected, middle, actual));
}

// Adds a parameter for one size of an array of units. Unlike a real array's size, it may be any
// number that the caller passes.
static Value *add_size_parameter(Importer *importer) {
  Builder *builder = &importer->builder;
  Value *size = add_parameter(importer, SCALAR_I64, 0);
  Value *is_valid = emit_immediate(builder, OP_GE, size, 0);
  Value *opening = literal_string(builder, INVALID_SIZES);
  Value *closing = literal_string(builder, " is negative");
  emit_with(builder, OP_ASSERT, VALUES(is_valid), LABEL_MESSAGE, VALUES(opening, size, closing));
  return size;
}

// Adds one argument, and binds it if it is a scalar. An array of units is passed as its sizes.
static Values add_argument(Importer *importer, const FutharkVariable *variable, bool is_unsigned) {
  WrittenType type = variable->type;
  if (type.is_erased) {
    bind_name(importer, variable->name, NULL);
    Values sizes = NO_VALUES;
    for (size_t axis = 0; axis < type.sizes.count; axis++) {
      VECTOR_PUSH(importer->scratch, &sizes, add_size_parameter(importer));
    }
    return sizes;
  }
  Value *parameter = add_parameter(importer, with_sign(type.scalar, is_unsigned), type.sizes.count);
  bind_name(importer, variable->name, parameter);
  if (!value_is_array(parameter)) {
    bind_name(importer, variable->name, emit_cast(&importer->builder, parameter, type.scalar));
  }
  return parameter->type.sizes;
}

static void add_arguments(Importer *importer, FutharkVariables variables, Signs signs,
                          Values *sizes) {
  for (size_t i = 0; i < variables.count; i++) {
    values_append(importer->scratch, sizes, add_argument(importer, &variables.at[i], signs.at[i]));
  }
}

static void check_arguments(Importer *importer, FutharkVariables variables, Values sizes) {
  for (size_t i = 0; i < variables.count; i++) {
    const FutharkVariable *variable = &variables.at[i];
    for (size_t axis = 0; axis < variable->type.sizes.count; axis++) {
      take_size(importer, variable->type.sizes.at[axis], take_values(importer, &sizes, 1).at[0]);
    }
    Value *argument = lookup(importer, (FutharkOperand){.name = variable->name});
    if (argument && value_is_array(argument)) {
      Value *array = cast_elements(&importer->builder, argument, variable->type.scalar);
      bind_name(importer, variable->name, conform(importer, array, variable->type));
    }
  }
}

static Values listed_results(Importer *importer, const Definition *entry, Values results) {
  FutharkVariables listed = listed_variables(importer, entry->lambda.results, entry->result_signs);
  take_values(importer, &results, entry->lambda.results.count - listed.count);
  Values yields = NO_VALUES;
  for (size_t i = 0; i < listed.count; i++) {
    if (!listed.at[i].type.is_erased) {
      Value *result = take_values(importer, &results, 1).at[0];
      Scalar scalar = with_sign(result->type.scalar, entry->result_signs.at[i]);
      VECTOR_PUSH(importer->scratch, &yields, cast_elements(&importer->builder, result, scalar));
    }
  }
  return yields;
}

static void import_entry(ProgramImporter *context, const Definition *entry) {
  Statements constants = needed_statements(context, entry);
  Importer importer;
  Function *function = begin_function(context, entry, &importer);
  Signs signs = entry->parameter_signs;
  FutharkVariables arguments = listed_variables(&importer, entry->lambda.parameters, signs);
  Values sizes = NO_VALUES;
  add_arguments(&importer, arguments, signs, &sizes);
  // An argument's size may be a constant.
  for (size_t i = 0; i < constants.count; i++) {
    import_statement(&importer, constants.at[i]);
  }
  check_arguments(&importer, arguments, sizes);
  Values results = import_body(&importer, &entry->lambda.body);
  end_function(&importer, function, listed_results(&importer, entry, results));
}

static void index_globals(ProgramImporter *context) {
  size_t position = 0;
  for (size_t i = 0; i < context->program.constants.count; i++) {
    const Constant *constant = &context->program.constants.at[i];
    FutharkVariables pattern = constant->statement->pattern;
    for (size_t k = 0; k < pattern.count; k++) {
      Global *global = ARENA_NEW(context->scratch, Global);
      *global = (Global){&pattern.at[k], constant, position++};
      dictionary_put(&context->globals, pattern.at[k].name, strlen(pattern.at[k].name), global);
    }
  }
}

static void index_callees(ProgramImporter *context) {
  for (size_t i = 0; i < context->program.definitions.count; i++) {
    ImportedCallee *callee = ARENA_NEW(context->scratch, ImportedCallee);
    callee->definition = &context->program.definitions.at[i];
    const char *name = callee->definition->name;
    dictionary_put(&context->callees, name, strlen(name), callee);
  }
}

void parse_futhark(Module *module, Arena *scratch, const char *file, const char *text,
                   size_t length) {
  ProgramImporter context = {.module = module,
                             .scratch = scratch,
                             .callees.map.arena = scratch,
                             .globals.map.arena = scratch};
  context.program = futhark_parse(module, scratch, file, text, length);
  index_globals(&context);
  index_callees(&context);
  for (size_t i = 0; i < context.program.definitions.count; i++) {
    if (context.program.definitions.at[i].entry_name) {
      import_entry(&context, &context.program.definitions.at[i]);
    }
  }
}
