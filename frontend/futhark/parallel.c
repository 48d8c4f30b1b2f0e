// Futhark's parallel combinators.
//
// A screma becomes a map and then its scans and reductions, which fusion joins again. A scatter or
// a histogram becomes a map that contributes to accumulators. Futhark threads an accumulator
// through the code that updates it; here its type says which one is meant, and it is not passed
// around.
#include "frontend/futhark/importer.h"

#include <string.h>

static Op *begin_parallel(Importer *importer, const Statement *statement, Opcode code,
                          Values arrays) {
  Op *op = op_begin(&importer->builder, code, arrays);
  op->attributes.flags |= statement->flags & SCHEDULE_FLAGS;
  return op;
}

// Imports the statement's lambda as the body of a map, which it leaves open, and returns what the
// lambda gives.
static Values begin_map(Importer *importer, const Statement *statement) {
  Builder *builder = &importer->builder;
  Values arrays = lookup_all(importer, statement->inputs);
  size_t input_count = arrays.count;
  if (input_count == 0) {
    Value *positions = emit_unary(builder, OP_IOTA, lookup_data(importer, statement->width));
    VECTOR_PUSH(importer->scratch, &arrays, positions);
  }
  Values rows = region_begin(builder, begin_parallel(importer, statement, OP_MAP, arrays));
  return import_lambda(importer, &statement->lambda, values_slice(rows, 0, input_count));
}

// Whether the lambda returns its parameters, in order.
static bool is_identity(const Lambda *lambda) {
  if (lambda->body.statements.count > 0 || lambda->body.results.count != lambda->parameters.count) {
    return false;
  }
  for (size_t i = 0; i < lambda->parameters.count; i++) {
    const char *result = lambda->body.results.at[i].name;
    if (!result || strcmp(result, lambda->parameters.at[i].name) != 0) {
      return false;
    }
  }
  return true;
}

static size_t count_operands(FutharkOperators operators) {
  size_t count = 0;
  for (size_t i = 0; i < operators.count; i++) {
    count += operators.at[i].neutrals.count;
  }
  return count;
}

// Imports the map part of a screma, and returns its results. It is left out if it only hands its
// inputs to the operators.
static Values import_map(Importer *importer, const Statement *statement) {
  size_t operand_count = count_operands(statement->scans) + count_operands(statement->reductions);
  if (operand_count == statement->inputs.count && is_identity(&statement->lambda)) {
    return lookup_all(importer, statement->inputs);
  }
  return body_end(&importer->builder, begin_map(importer, statement));
}

// Takes each operator's inputs from `mapped`, and adds what it gives to `results`.
static void import_operators(Importer *importer, const Statement *statement, Opcode code,
                             Values *mapped, Values *results) {
  Builder *builder = &importer->builder;
  FutharkOperators operators = code == OP_SCAN ? statement->scans : statement->reductions;
  for (size_t i = 0; i < operators.count; i++) {
    Values neutrals = lookup_all(importer, operators.at[i].neutrals);
    if (neutrals.count == 0) {
      continue;
    }
    Op *op =
        begin_parallel(importer, statement, code, take_values(importer, mapped, neutrals.count));
    op->attributes.flags |= operators.at[i].is_commutative ? FLAG_COMMUTATIVE : 0;
    op_add(builder->module, op, LABEL_INIT, neutrals);
    Values combined = import_lambda(importer, operators.at[i].lambda, region_begin(builder, op));
    values_append(importer->scratch, results, body_end(builder, combined));
  }
}

Values import_screma(Importer *importer, const Statement *statement) {
  Values mapped = import_map(importer, statement);
  Values results = NO_VALUES;
  import_operators(importer, statement, OP_SCAN, &mapped, &results);
  import_operators(importer, statement, OP_REDUCE, &mapped, &results);
  return values_concat(importer->scratch, results, mapped);
}

// Chunks may have any size, and a single one leaves all the parallelism in the body.
Values import_stream(Importer *importer, const Statement *statement) {
  Values arguments = values_repeat(importer->scratch, lookup_data(importer, statement->width), 1);
  values_append(importer->scratch, &arguments, lookup_all(importer, statement->operands));
  values_append(importer->scratch, &arguments, lookup_all(importer, statement->inputs));
  return import_lambda(importer, &statement->lambda, arguments);
}

// Opens an `accumulate` for each target, one inside the other, and returns their handles. That of a
// target whose arrays are all erased is null.
static Values open_targets(Importer *importer, FutharkOperators targets) {
  Builder *builder = &importer->builder;
  Values handles = values_repeat(importer->scratch, NULL, targets.count);
  for (size_t i = 0; i < targets.count; i++) {
    const FutharkOperator *target = &targets.at[i];
    Values destinations = lookup_all(importer, target->destinations);
    if (destinations.count > 0) {
      Op *op = op_begin(builder, OP_ACCUMULATE, destinations);
      op_add(builder->module, op, LABEL_RANK, VALUES(literal_i64(builder, (int64_t)target->rank)));
      op_add(builder->module, op, LABEL_INIT, lookup_all(importer, target->neutrals));
      handles.at[i] = region_begin(builder, op).at[0];
    }
  }
  return handles;
}

// Returns the updated destinations, then `results`.
static Values close_targets(Importer *importer, const Statement *statement, Values handles,
                            Values results) {
  Builder *builder = &importer->builder;
  for (size_t i = handles.count; i-- > 0;) {
    if (!handles.at[i]) {
      continue;
    }
    const FutharkOperator *target = &statement->targets.at[i];
    Op *op = accumulator_scope(handles.at[i]);
    region_end(builder, results);
    if (target->lambda) {
      // A histogram's operator does not take the indices.
      size_t unused = statement->form == FORM_SCATTER ? target->rank : 0;
      Values operands = values_drop(region_begin(builder, op), unused);
      region_end(builder, import_lambda(importer, target->lambda, operands));
    }
    results = op_end(builder, op);
  }
  return results;
}

// The lambda gives the indices of all writes, and then their values.
static void contribute_all(Importer *importer, FutharkOperators targets, Values handles,
                           Values given) {
  Values values = given;
  for (size_t i = 0; i < targets.count; i++) {
    for (size_t write = 0; write < targets.at[i].writes; write++) {
      take_values(importer, &values, targets.at[i].rank);
    }
  }
  for (size_t i = 0; i < targets.count; i++) {
    size_t value_count = lookup_all(importer, targets.at[i].destinations).count;
    for (size_t write = 0; write < targets.at[i].writes; write++) {
      Values indices = take_values(importer, &given, targets.at[i].rank);
      if (handles.at[i]) {
        emit_contribute(&importer->builder, handles.at[i], indices,
                        take_values(importer, &values, value_count));
      }
    }
  }
}

Values import_scatter(Importer *importer, const Statement *statement) {
  Values handles = open_targets(importer, statement->targets);
  contribute_all(importer, statement->targets, handles, begin_map(importer, statement));
  body_end(&importer->builder, NO_VALUES);
  return close_targets(importer, statement, handles, NO_VALUES);
}

Values import_with_acc(Importer *importer, const Statement *statement) {
  Values handles = open_targets(importer, statement->targets);
  FutharkVariables certificates = statement->lambda.parameters;
  size_t mark = scope_enter(&importer->accumulators);
  for (size_t i = 0; i < handles.count && i < certificates.count; i++) {
    scope_bind(&importer->accumulators, certificates.at[i].name, handles.at[i]);
  }
  Values results = import_lambda(importer, &statement->lambda, NO_VALUES);
  scope_leave(&importer->accumulators, mark);
  return close_targets(importer, statement, handles, results);
}

// An accumulator cannot leave its function, so the callee is imported in place. Its certificates
// are among its parameters, and come to stand for the accumulators of their arguments.
Values import_with_accumulators(Importer *importer, const Definition *callee,
                                FutharkOperands operands) {
  FutharkVariables parameters = callee->lambda.parameters;
  if (parameters.count != operands.count) {
    import_error(importer, "'%s' takes %zu arguments, and is given %zu", callee->name,
                 parameters.count, operands.count);
  }
  Values arguments = lookup_all(importer, operands);
  Values handles = values_repeat(importer->scratch, NULL, parameters.count);
  for (size_t i = 0; i < handles.count; i++) {
    const char *certificate = operands.at[i].name;
    handles.at[i] = certificate ? scope_find(&importer->accumulators, certificate) : NULL;
  }
  size_t mark = scope_enter(&importer->accumulators);
  for (size_t i = 0; i < handles.count; i++) {
    scope_bind(&importer->accumulators, parameters.at[i].name, handles.at[i]);
  }
  Values results = import_lambda(importer, &callee->lambda, arguments);
  scope_leave(&importer->accumulators, mark);
  return results;
}

void import_update_acc(Importer *importer, const Statement *statement) {
  Values values = lookup_all(importer, statement->inputs);
  if (values.count == 0) {
    return;
  }
  const char *certificate =
      statement->pattern.count == 1 ? statement->pattern.at[0].type.accumulator : NULL;
  Value *handle = certificate ? scope_find(&importer->accumulators, certificate) : NULL;
  if (!handle) {
    import_error(importer, "this accumulator is not of an enclosing with_acc");
  }
  emit_contribute(&importer->builder, handle, lookup_all(importer, statement->operands), values);
}
