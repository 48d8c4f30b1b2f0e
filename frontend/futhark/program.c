// Functions, entry points and the constants that they share.
//
// An entry point takes and gives what its header lists, with the header's signs. The sizes that
// Futhark passes as further parameters come from the arrays, and its further results are dropped.
#include "frontend/parse.h"

#include "frontend/futhark/importer.h"
#include "frontend/source.h"

#include <string.h>

typedef struct {
  Module *module;
  Arena *scratch;
  Program program;
  Dictionary callees;
  size_t depth; // Of the calls that are being followed.
} Context;

static void import_function(Context *context, Callee *callee);

static void add_need(Dictionary *needs, const char *name) {
  dictionary_put(needs, name, strlen(name), (void *)name);
}

static bool is_needed(const Dictionary *needs, const Variable *variable) {
  return dictionary_get(needs, variable->name, strlen(variable->name)) != NULL;
}

// Imports the functions among the names, and notes the rest and the constants that those use.
static void follow_mentions(Context *context, Names mentions, Dictionary *needs) {
  for (size_t i = 0; i < mentions.count; i++) {
    add_need(needs, mentions.at[i]);
    Callee *callee = dictionary_get(&context->callees, mentions.at[i], strlen(mentions.at[i]));
    if (callee) {
      import_function(context, callee);
      for (size_t k = 0; k < callee->constants.count; k++) {
        add_need(needs, callee->constants.at[k].name);
      }
    }
  }
}

// The constants that a function uses, with their sizes, in the order of their definitions.
static Variables used_constants(Context *context, const Definition *definition) {
  Dictionary needs = {.map.arena = context->scratch};
  follow_mentions(context, definition->mentions, &needs);
  Variables all = {0};
  for (size_t i = 0; i < context->program.constants.count; i++) {
    Variables pattern = context->program.constants.at[i].statement->pattern;
    for (size_t k = 0; k < pattern.count; k++) {
      VECTOR_PUSH(context->scratch, &all, pattern.at[k]);
      Operands sizes = pattern.at[k].type.sizes;
      for (size_t axis = 0; axis < sizes.count && is_needed(&needs, &pattern.at[k]); axis++) {
        add_need(&needs, sizes.at[axis].name ? sizes.at[axis].name : "");
      }
    }
  }
  Variables used = {0};
  for (size_t i = 0; i < all.count; i++) {
    if (is_needed(&needs, &all.at[i])) {
      VECTOR_PUSH(context->scratch, &used, all.at[i]);
    }
  }
  return used;
}

// The statements that an entry point must run first, last one first.
static Statements needed_statements(Context *context, const Definition *entry) {
  Dictionary needs = {.map.arena = context->scratch};
  follow_mentions(context, entry->mentions, &needs);
  Statements statements = {0};
  for (size_t i = context->program.constants.count; i-- > 0;) {
    const Constant *constant = &context->program.constants.at[i];
    for (size_t k = 0; k < constant->statement->pattern.count; k++) {
      if (is_needed(&needs, &constant->statement->pattern.at[k])) {
        VECTOR_PUSH(context->scratch, &statements, constant->statement);
        follow_mentions(context, constant->mentions, &needs);
        break;
      }
    }
  }
  return statements;
}

static Function *begin_function(Context *context, const Definition *definition,
                                Importer *importer) {
  Attributes attributes = {.flags = FLAG_UNCHECKED, .location = definition->location};
  *importer = (Importer){
      .builder = {.module = context->module, .attributes = attributes, .is_front_end = true},
      .scratch = context->scratch,
      .callees = &context->callees,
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

// Declares the results as the yields turn out to be.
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
  Variables parameters = definition->lambda.parameters;
  for (size_t i = 0; i < parameters.count; i++) {
    if (parameters.at[i].type.accumulator) {
      return true;
    }
  }
  return false;
}

static void import_function(Context *context, Callee *callee) {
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
static Variables listed_variables(const Importer *importer, Variables variables, Signs signs) {
  if (signs.count > variables.count) {
    import_error(importer, "this entry point's header does not fit its function");
  }
  size_t unlisted = variables.count - signs.count;
  return signs.count > 0 ? (Variables){variables.at + unlisted, signs.count, 0} : (Variables){0};
}

// Binds a size on its first appearance, and checks it on any other.
static void take_size(Importer *importer, Operand written, Value *actual) {
  Builder *builder = &importer->builder;
  if (written.name && !scope_find(&importer->values, written.name)) {
    bind_name(importer, written.name, actual);
    return;
  }
  Value *expected = lookup_data(importer, written);
  Value *is_equal = emit_binary(builder, OP_EQ, actual, expected);
  Value *opening = literal_string(builder, "entry point arguments have invalid sizes: expected ");
  Value *middle = literal_string(builder, ", found ");
  emit_with(builder, OP_ASSERT, VALUES(is_equal), LABEL_MESSAGE,
            VALUES(opening, expected, middle, actual));
}

// Adds one argument, and binds it if it is a scalar. An array of units is passed as its sizes.
static Values add_argument(Importer *importer, const Variable *variable, bool is_unsigned) {
  WrittenType type = variable->type;
  if (type.is_erased) {
    bind_name(importer, variable->name, NULL);
    Values sizes = NO_VALUES;
    for (size_t axis = 0; axis < type.sizes.count; axis++) {
      VECTOR_PUSH(importer->scratch, &sizes, add_parameter(importer, SCALAR_I64, 0));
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

static void add_arguments(Importer *importer, Variables variables, Signs signs, Values *sizes) {
  for (size_t i = 0; i < variables.count; i++) {
    values_append(importer->scratch, sizes, add_argument(importer, &variables.at[i], signs.at[i]));
  }
}

static void check_arguments(Importer *importer, Variables variables, Values sizes) {
  for (size_t i = 0; i < variables.count; i++) {
    const Variable *variable = &variables.at[i];
    for (size_t axis = 0; axis < variable->type.sizes.count; axis++) {
      take_size(importer, variable->type.sizes.at[axis], take_values(importer, &sizes, 1).at[0]);
    }
    Value *argument = lookup(importer, (Operand){.name = variable->name});
    if (argument && value_is_array(argument)) {
      Value *array = cast_elements(&importer->builder, argument, variable->type.scalar);
      bind_name(importer, variable->name, conform(importer, array, variable->type));
    }
  }
}

static Values listed_results(Importer *importer, const Definition *entry, Values results) {
  Variables listed = listed_variables(importer, entry->lambda.results, entry->result_signs);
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

static void import_entry(Context *context, const Definition *entry) {
  Statements constants = needed_statements(context, entry);
  Importer importer;
  Function *function = begin_function(context, entry, &importer);
  Signs signs = entry->parameter_signs;
  Variables arguments = listed_variables(&importer, entry->lambda.parameters, signs);
  Values sizes = NO_VALUES;
  add_arguments(&importer, arguments, signs, &sizes);
  // An argument's size may be a constant.
  for (size_t i = constants.count; i-- > 0;) {
    import_statement(&importer, constants.at[i]);
  }
  check_arguments(&importer, arguments, sizes);
  Values results = import_body(&importer, &entry->lambda.body);
  end_function(&importer, function, listed_results(&importer, entry, results));
}

void parse_futhark(Module *module, Arena *scratch, const char *file, const char *text,
                   size_t length) {
  Context context = {.module = module, .scratch = scratch, .callees.map.arena = scratch};
  context.program = futhark_parse(module, scratch, file, text, length);
  for (size_t i = 0; i < context.program.definitions.count; i++) {
    Callee *callee = ARENA_NEW(scratch, Callee);
    callee->definition = &context.program.definitions.at[i];
    const char *name = callee->definition->name;
    dictionary_put(&context.callees, name, strlen(name), callee);
  }
  for (size_t i = 0; i < context.program.definitions.count; i++) {
    if (context.program.definitions.at[i].entry_name) {
      import_entry(&context, &context.program.definitions.at[i]);
    }
  }
}
