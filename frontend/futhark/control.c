// Bodies, statements, branches, loops and calls.
#include "frontend/futhark/importer.h"

#include "frontend/futhark/primitives.h"
#include "frontend/source.h"

#include <string.h>

static void import_assert(Importer *importer, const Statement *statement) {
  Values message = lookup_all(importer, statement->operands);
  Op *op = op_begin(&importer->builder, OP_ASSERT, take_values(importer, &message, 1));
  op_add(importer->builder.module, op, LABEL_MESSAGE, message);
  op_end(&importer->builder, op);
  if (statement->origin.file) {
    op->attributes.flags |= FLAG_LOCATED;
    op->attributes.location = statement->origin;
  }
}

// The arguments of a call, less the `*` that marks one as consumed. A name may itself start with a
// `*`.
static FutharkOperands call_arguments(Importer *importer, const Statement *call) {
  FutharkOperands arguments = {0};
  for (size_t i = 0; i < call->operands.count; i++) {
    FutharkOperand argument = call->operands.at[i];
    if (argument.name && argument.name[0] == '*' && !scope_find(&importer->values, argument.name)) {
      argument.name++;
    }
    VECTOR_PUSH(importer->scratch, &arguments, argument);
  }
  return arguments;
}

static Values import_call(Importer *importer, const Statement *statement,
                          const ImportedCallee *callee) {
  FutharkOperands operands = call_arguments(importer, statement);
  if (!callee->function) {
    return import_with_accumulators(importer, callee->definition, operands);
  }
  Values arguments = lookup_all(importer, operands);
  for (size_t i = 0; i < callee->constants.count; i++) {
    Value *constant = lookup(importer, (FutharkOperand){.name = callee->constants.at[i].name});
    if (constant) {
      VECTOR_PUSH(importer->scratch, &arguments, constant);
    }
  }
  Op *call = op_begin(&importer->builder, OP_CALL, arguments);
  call->callee = callee->function;
  call->attributes.flags |= statement->flags & FLAG_NOINLINE;
  return op_end(&importer->builder, call);
}

static Values import_cases(Importer *importer, const Statement *statement, Op *branch) {
  for (size_t i = 0; i < statement->cases.count; i++) {
    region_begin(&importer->builder, branch);
    region_end(&importer->builder, import_body(importer, &statement->cases.at[i].body));
  }
  return op_end(&importer->builder, branch);
}

static Value *emit_matches(Importer *importer, FutharkOperands subjects, FutharkOperands pattern) {
  Builder *builder = &importer->builder;
  if (pattern.count != subjects.count) {
    import_error(importer, "a case has %zu patterns for %zu values", pattern.count, subjects.count);
  }
  Value *matches = literal_bool(builder, true);
  for (size_t i = 0; i < pattern.count; i++) {
    if (pattern.at[i].literal) {
      Value *subject = lookup_data(importer, subjects.at[i]);
      Value *is_equal = emit_binary(builder, OP_EQ, subject, pattern.at[i].literal);
      matches = emit_and(builder, matches, is_equal);
    }
  }
  return matches;
}

// Patterns may have several columns, floats and wildcards, and may overlap. So the number of the
// first case that fits is computed, and that is matched.
static Values import_match(Importer *importer, const Statement *statement) {
  Builder *builder = &importer->builder;
  size_t default_case = statement->cases.count - 1;
  Values numbers = values_repeat(importer->scratch, NULL, default_case);
  Value *chosen = literal_i32(builder, (int64_t)default_case);
  for (size_t i = default_case; i-- > 0;) {
    numbers.at[i] = literal_i32(builder, (int64_t)i);
    Value *matches = emit_matches(importer, statement->operands, statement->cases.at[i].pattern);
    chosen = emit_select(builder, matches, numbers.at[i], chosen);
  }
  Op *match = op_begin(builder, OP_MATCH, VALUES(chosen));
  op_add(builder->module, match, LABEL_CASES, numbers);
  return import_cases(importer, statement, match);
}

// Begins a region of a loop. A size that is itself a parameter of the loop may change.
static Values begin_loop_region(Importer *importer, Op *loop, FutharkVariables variables) {
  Dictionary carried = {.map.arena = importer->scratch};
  for (size_t i = 0; i < variables.count; i++) {
    dictionary_put(&carried, variables.at[i].name, strlen(variables.at[i].name), loop);
  }
  Values parameters = region_begin(&importer->builder, loop);
  Values rest = parameters;
  for (size_t i = 0; i < variables.count; i++) {
    WrittenType type = variables.at[i].type;
    if (type.is_erased) {
      continue;
    }
    Value *parameter = take_values(importer, &rest, 1).at[0];
    for (size_t axis = 0; axis < type.sizes.count && axis < value_rank(parameter); axis++) {
      const char *size = type.sizes.at[axis].name;
      if (size && dictionary_get(&carried, size, strlen(size))) {
        value_own_size(importer->builder.module, parameter, axis);
      }
    }
  }
  return parameters;
}

static Values finish_loop(Importer *importer, const Statement *statement, Op *loop) {
  Values parameters = begin_loop_region(importer, loop, statement->lambda.parameters);
  return body_end(&importer->builder, import_lambda(importer, &statement->lambda, parameters));
}

static Values import_for(Importer *importer, const Statement *statement) {
  Op *loop = op_begin(&importer->builder, OP_FOR, VALUES(lookup_data(importer, statement->width)));
  op_add(importer->builder.module, loop, LABEL_INIT, lookup_all(importer, statement->operands));
  return finish_loop(importer, statement, loop);
}

static Values import_while(Importer *importer, const Statement *statement) {
  Op *loop = op_begin(&importer->builder, OP_WHILE, lookup_all(importer, statement->operands));
  FutharkOperand condition = statement->width;
  Lambda test = {.parameters = statement->lambda.parameters, .body.results = {&condition, 1, 0}};
  Values parameters = begin_loop_region(importer, loop, test.parameters);
  region_end(&importer->builder, import_lambda(importer, &test, parameters));
  return finish_loop(importer, statement, loop);
}

Value *import_value(Importer *importer, const Statement *statement) {
  Builder *builder = &importer->builder;
  switch (statement->form) {
  case FORM_APPLY:
    return emit_primitive(builder, statement->callee, lookup_all(importer, statement->operands),
                          statement->pattern.at[0].type.scalar);
  case FORM_ARRAY:
    return statement->operands.count == 0
               ? import_scratch(importer, statement)
               : emit(builder, OP_ARRAY, lookup_all(importer, statement->operands));
  case FORM_IOTA:
    return import_iota(importer, statement);
  case FORM_REPLICATE:
    return import_replicate(importer, statement);
  case FORM_SCRATCH:
    return import_scratch(importer, statement);
  case FORM_COPY:
    return emit(builder, OP_COPY, lookup_all(importer, statement->operands));
  case FORM_OPAQUE:
    return emit(builder, OP_OPAQUE, lookup_all(importer, statement->operands));
  case FORM_RESHAPE:
    return import_reshape(importer, statement);
  case FORM_REARRANGE:
    return import_rearrange(importer, statement);
  case FORM_CONCAT:
    return import_concat(importer, statement);
  case FORM_INDEX:
    return import_index(importer, statement);
  case FORM_UPDATE:
    return import_update(importer, statement);
  default:
    return lookup_data(importer, statement->operands.at[0]);
  }
}

static Values import_simple(Importer *importer, const Statement *statement) {
  if (statement->pattern.count != 1) {
    import_error(importer, "%zu names are bound to 1 value", statement->pattern.count);
  }
  if (statement->pattern.at[0].type.is_erased) {
    return NO_VALUES;
  }
  importer->builder.guards = certificate_tokens(importer, statement);
  Value *value = import_value(importer, statement);
  importer->builder.guards = NO_VALUES;
  return values_repeat(importer->scratch, value, 1);
}

static Values import_apply(Importer *importer, const Statement *statement) {
  const ImportedCallee *callee =
      dictionary_get(importer->callees, statement->callee, strlen(statement->callee));
  return callee ? import_call(importer, statement, callee) : import_simple(importer, statement);
}

static Values import_expression(Importer *importer, const Statement *statement) {
  switch (statement->form) {
  case FORM_APPLY:
    return import_apply(importer, statement);
  case FORM_ASSERT:
    import_assert(importer, statement);
    return NO_VALUES;
  case FORM_UPDATE_ACC:
    import_update_acc(importer, statement);
    return NO_VALUES;
  case FORM_IF:
    return import_cases(
        importer, statement,
        op_begin(&importer->builder, OP_IF, lookup_all(importer, statement->operands)));
  case FORM_MATCH:
    return import_match(importer, statement);
  case FORM_FOR:
    return import_for(importer, statement);
  case FORM_WHILE:
    return import_while(importer, statement);
  case FORM_SCREMA:
    return import_screma(importer, statement);
  case FORM_STREAM:
    return import_stream(importer, statement);
  case FORM_SCATTER:
    return import_scatter(importer, statement);
  case FORM_WITH_ACC:
    return import_with_acc(importer, statement);
  default:
    return import_simple(importer, statement);
  }
}

// Whether the statement gives an array without touching any element, and so is emitted where it is
// used.
static bool is_lazy(const Statement *statement) {
  Form form = statement->form;
  bool is_lazy = form == FORM_ALIAS || form == FORM_INDEX || form == FORM_RESHAPE ||
                 form == FORM_REARRANGE || form == FORM_IOTA || form == FORM_SCRATCH;
  return is_lazy && statement->pattern.count == 1 && !statement->pattern.at[0].type.is_erased &&
         statement->pattern.at[0].type.sizes.count > 0;
}

void count_statement(Importer *importer) {
  if (importer->statements_left == 0) {
    import_error(importer,
                 "'%s' has more than %d ops once its views are copied to their uses, and its calls "
                 "on accumulators are inlined",
                 importer->builder.region->function->name, MAX_INLINED_OPS);
  }
  importer->statements_left--;
}

void import_statement(Importer *importer, const Statement *statement) {
  if (is_lazy(statement)) {
    bind_lazy(importer, statement);
    return;
  }
  Location outer = importer->builder.attributes.location;
  importer->builder.attributes.location = statement->location;
  count_statement(importer);
  bind_variables(importer, statement->pattern, import_expression(importer, statement));
  if (statement->form == FORM_ASSERT && statement->pattern.count == 1) {
    bind_certificate(importer, statement->pattern.at[0].name, builder_previous(&importer->builder));
  }
  importer->builder.attributes.location = outer;
}

Values import_body(Importer *importer, const Body *body) {
  if (importer->nesting++ > MAX_NESTING) {
    import_error(importer, "code is nested more than %d deep", MAX_NESTING);
  }
  size_t mark = scope_enter(&importer->values);
  for (size_t i = 0; i < body->statements.count; i++) {
    import_statement(importer, body->statements.at[i]);
  }
  Values results = lookup_all(importer, body->results);
  scope_leave(&importer->values, mark);
  importer->nesting--;
  return results;
}
