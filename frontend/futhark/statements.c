// Reads statements: let {pattern} = attributes certificates expression.
#include "frontend/futhark/reader.h"

#include "frontend/futhark/primitives.h"
#include "ir/syntax.h"

#include <stdlib.h>
#include <string.h>

static void add_operand(FutharkReader *reader, Statement *statement, FutharkOperand operand) {
  VECTOR_PUSH(reader->scratch, &statement->operands, operand);
}

static Body read_body(FutharkReader *reader) {
  if (++reader->depth > MAX_NESTING) {
    trap_raise(reader->module->trap, STATUS_REJECTED, reader->source.location,
               "code is nested more than %d deep", MAX_NESTING);
  }
  Body body = {0};
  while (is_at(reader, "let")) {
    VECTOR_PUSH(reader->scratch, &body.statements, read_statement(reader));
  }
  if (body.statements.count > 0) {
    expect(reader, "in");
  }
  body.results = read_operands(reader, "{", "}");
  reader->depth--;
  return body;
}

// A body with no statements may have one pair of braces or two.
Body read_block(FutharkReader *reader) {
  TextCursor start = reader->source;
  expect(reader, "{");
  if (!is_at(reader, "let") && !is_at(reader, "{")) {
    reader->source = start;
    return read_body(reader);
  }
  Body body = read_body(reader);
  expect(reader, "}");
  return body;
}

static Lambda read_lambda(FutharkReader *reader) {
  expect(reader, "\\");
  Lambda lambda = {.parameters = read_variables(reader, "{", "}")};
  lambda.results = read_result_types(reader);
  expect(reader, "->");
  lambda.body = read_body(reader);
  return lambda;
}

// Most fields are followed by a comma.

static FutharkOperand read_operand_field(FutharkReader *reader) {
  FutharkOperand operand = read_operand(reader);
  expect(reader, ",");
  return operand;
}

static FutharkOperands read_list_field(FutharkReader *reader) {
  FutharkOperands operands = read_operands(reader, "{", "}");
  expect(reader, ",");
  return operands;
}

static size_t read_rank_field(FutharkReader *reader) {
  if (!is_at(reader, "[")) {
    reader_unexpected(reader, "a shape");
  }
  size_t rank = read_shape(reader).count;
  expect(reader, ",");
  return rank;
}

// Scalars and arrays

static void read_one_operand(FutharkReader *reader, Statement *statement) {
  add_operand(reader, statement, read_operand(reader));
}

static void read_shaped(FutharkReader *reader, Statement *statement) {
  read_rank_field(reader);
  read_one_operand(reader, statement);
}

static void read_trace(FutharkReader *reader, Statement *statement) {
  read_string(reader);
  expect(reader, ",");
  read_one_operand(reader, statement);
}

static void read_scratch(FutharkReader *reader, Statement *statement) {
  (void)statement;
  read_type(reader);
  while (accept(reader, ",")) {
    read_operand(reader);
  }
}

static void read_iota(FutharkReader *reader, Statement *statement) {
  add_operand(reader, statement, read_operand_field(reader));
  add_operand(reader, statement, read_operand_field(reader));
  read_one_operand(reader, statement);
}

static void read_permuted(FutharkReader *reader, Statement *statement) {
  add_operand(reader, statement, (FutharkOperand){0});
  expect(reader, "(");
  for (size_t i = 0; has_item(reader, i, ")"); i++) {
    add_operand(reader, statement, (FutharkOperand){.literal = read_count(reader)});
  }
  expect(reader, ",");
  statement->operands.at[0] = read_operand(reader);
}

// The permutation only asks for a layout in memory.
static void read_manifest(FutharkReader *reader, Statement *statement) {
  read_permuted(reader, statement);
  statement->operands.count = 1;
}

static void read_concat(FutharkReader *reader, Statement *statement) {
  statement->form = FORM_CONCAT;
  add_operand(reader, statement, (FutharkOperand){.literal = read_count(reader)});
  expect(reader, "(");
  read_operand(reader);
  while (has_item(reader, 1, ")")) {
    read_one_operand(reader, statement);
  }
}

// From "file:line:column-end", where the file's name may have colons of its own.
static Location parse_origin(Module *module, const char *text) {
  for (const char *colon = strchr(text, ':'); colon; colon = strchr(colon + 1, ':')) {
    char *end = NULL;
    uint32_t line = (uint32_t)strtoul(colon + 1, &end, 10);
    if (is_digit(colon[1]) && end[0] == ':' && is_digit(end[1])) {
      const char *file = module_string(module, text, (size_t)(colon - text))->name;
      return (Location){file, line, (uint32_t)strtoul(end + 1, NULL, 10)};
    }
  }
  return NOWHERE;
}

static void read_assert(FutharkReader *reader, Statement *statement) {
  add_operand(reader, statement, read_operand_field(reader));
  expect(reader, "{");
  for (size_t i = 0; has_item(reader, i, "}"); i++) {
    if (source_starts_with(&reader->source, "\"")) {
      add_operand(reader, statement, (FutharkOperand){.literal = read_string(reader)});
    } else {
      read_one_operand(reader, statement);
      expect(reader, ":");
      read_type(reader);
    }
  }
  expect(reader, ",");
  statement->origin = parse_origin(reader->module, read_string(reader)->name);
}

static void read_update_acc(FutharkReader *reader, Statement *statement) {
  read_operand_field(reader);
  statement->operands = read_list_field(reader);
  statement->inputs = read_operands(reader, "{", "}");
}

static void read_flat_spans(FutharkReader *reader, Statement *statement) {
  statement->is_flat = true;
  for (size_t i = 0; has_item(reader, i, "]"); i++) {
    Subscript span = {.is_span = true, .count = read_operand(reader)};
    expect(reader, ":");
    span.stride = read_operand(reader);
    VECTOR_PUSH(reader->scratch, &statement->subscripts, span);
  }
}

static void read_subscripts(FutharkReader *reader, Statement *statement) {
  expect(reader, "[");
  while (has_item(reader, statement->subscripts.count, "]")) {
    Subscript subscript = {.start = read_operand(reader)};
    subscript.is_span = accept(reader, ":+");
    if (subscript.is_span) {
      subscript.count = read_operand(reader);
      expect(reader, "*");
      subscript.stride = read_operand(reader);
    }
    VECTOR_PUSH(reader->scratch, &statement->subscripts, subscript);
    if (statement->subscripts.count == 1 && !subscript.is_span && accept(reader, ";")) {
      read_flat_spans(reader, statement);
      return;
    }
  }
}

// An operand alone, indexed or updated.
static void read_from_operand(FutharkReader *reader, Statement *statement) {
  read_one_operand(reader, statement);
  statement->ignores_out_of_range = accept(reader, "with?");
  if (statement->ignores_out_of_range || accept(reader, "with")) {
    statement->form = FORM_UPDATE;
    read_subscripts(reader, statement);
    expect(reader, "=");
    read_one_operand(reader, statement);
  } else if (is_at(reader, "[")) {
    statement->form = FORM_INDEX;
    read_subscripts(reader, statement);
  }
}

static void read_apply(FutharkReader *reader, Statement *statement) {
  accept(reader, "<unsafe>");
  statement->callee = read_word(reader, "a function");
  VECTOR_PUSH(reader->scratch, &reader->mentions, statement->callee);
  statement->operands = read_operands(reader, "(", ")");
  // A `*` may be the mark of a consumed argument, rather than part of its name.
  for (size_t i = 0; i < statement->operands.count; i++) {
    const char *name = statement->operands.at[i].name;
    if (name && name[0] == '*') {
      VECTOR_PUSH(reader->scratch, &reader->mentions, name + 1);
    }
  }
  read_result_types(reader);
}

// "add32(x, y)", "abs32 x" or "sext i32 x to i64".
static void read_primitive(FutharkReader *reader, Statement *statement) {
  statement->form = FORM_APPLY;
  FutharkReader start = *reader;
  statement->callee = read_word(reader, "an expression");
  if (!is_primitive(statement->callee)) {
    reader_unexpected(&start, "an expression");
  }
  if (is_at_operand(reader)) {
    read_one_operand(reader, statement);
  } else if (is_at(reader, "(")) {
    statement->operands = read_operands(reader, "(", ")");
  } else {
    read_type(reader);
    read_one_operand(reader, statement);
    expect(reader, "to");
    read_type(reader);
  }
}

// Control flow

// Skips the mark that says what kind of branch this is, which only allows Futhark some
// optimisations.
static void skip_branch_kind(FutharkReader *reader) {
  if (!accept(reader, "<fallback>")) {
    accept(reader, "<equiv>");
  }
}

static void read_case(FutharkReader *reader, Statement *statement, FutharkOperands pattern,
                      const char *mark) {
  expect(reader, mark);
  VECTOR_PUSH(reader->scratch, &statement->cases, (FutharkCase){pattern, read_block(reader)});
}

static void read_if(FutharkReader *reader, Statement *statement) {
  skip_branch_kind(reader);
  read_one_operand(reader, statement);
  read_case(reader, statement, (FutharkOperands){0}, "then");
  read_case(reader, statement, (FutharkOperands){0}, "else");
  read_result_types(reader);
}

static void read_match(FutharkReader *reader, Statement *statement) {
  skip_branch_kind(reader);
  statement->operands = read_operands(reader, "{", "}");
  while (accept(reader, "case")) {
    read_case(reader, statement, read_operands(reader, "{", "}"), "->");
  }
  expect(reader, "default");
  read_case(reader, statement, (FutharkOperands){0}, "->");
  read_result_types(reader);
}

static void read_loop(FutharkReader *reader, Statement *statement) {
  FutharkVariables carried = read_variables(reader, "{", "}");
  expect(reader, "=");
  statement->operands = read_operands(reader, "{", "}");
  FutharkVariables *parameters = &statement->lambda.parameters;
  if (accept(reader, "while")) {
    statement->form = FORM_WHILE;
  } else {
    expect(reader, "for");
    VECTOR_PUSH(reader->scratch, parameters, read_variable(reader));
    expect(reader, "<");
  }
  for (size_t i = 0; i < carried.count; i++) {
    VECTOR_PUSH(reader->scratch, parameters, carried.at[i]);
  }
  statement->width = read_operand(reader);
  expect(reader, "do");
  statement->lambda.body = read_block(reader);
}

// Parallel ops

static Lambda *read_operator_lambda(FutharkReader *reader) {
  Lambda *lambda = ARENA_NEW(reader->scratch, Lambda);
  *lambda = read_lambda(reader);
  return lambda;
}

static void read_lambda_and_neutrals(FutharkReader *reader, FutharkOperator *combiner) {
  combiner->is_commutative = accept(reader, "commutative");
  combiner->lambda = read_operator_lambda(reader);
  expect(reader, ",");
  combiner->neutrals = read_operands(reader, "{", "}");
}

static FutharkOperators read_operators(FutharkReader *reader) {
  expect(reader, ",");
  expect(reader, "{");
  FutharkOperators operators = {0};
  while (has_item(reader, operators.count, "}")) {
    FutharkOperator combiner = {0};
    read_lambda_and_neutrals(reader, &combiner);
    VECTOR_PUSH(reader->scratch, &operators, combiner);
  }
  return operators;
}

static void read_inputs(FutharkReader *reader, Statement *statement) {
  statement->width = read_operand_field(reader);
  statement->inputs = read_list_field(reader);
}

static void read_map(FutharkReader *reader, Statement *statement) {
  read_inputs(reader, statement);
  statement->lambda = read_lambda(reader);
}

static void read_redomap(FutharkReader *reader, Statement *statement) {
  read_map(reader, statement);
  statement->reductions = read_operators(reader);
}

static void read_scanomap(FutharkReader *reader, Statement *statement) {
  read_map(reader, statement);
  statement->scans = read_operators(reader);
}

static void read_screma(FutharkReader *reader, Statement *statement) {
  read_scanomap(reader, statement);
  statement->reductions = read_operators(reader);
}

static void read_stream(FutharkReader *reader, Statement *statement) {
  read_inputs(reader, statement);
  statement->operands = read_list_field(reader);
  statement->lambda = read_lambda(reader);
}

static void read_scatter(FutharkReader *reader, Statement *statement) {
  read_inputs(reader, statement);
  while (accept(reader, "(")) {
    FutharkOperator target = {.rank = read_rank_field(reader)};
    target.writes = read_count(reader)->bits;
    expect(reader, ",");
    VECTOR_PUSH(reader->scratch, &target.destinations, read_operand(reader));
    expect(reader, ")");
    expect(reader, ",");
    VECTOR_PUSH(reader->scratch, &statement->targets, target);
  }
  statement->lambda = read_lambda(reader);
}

static void read_hist(FutharkReader *reader, Statement *statement) {
  read_inputs(reader, statement);
  expect(reader, "{");
  while (has_item(reader, statement->targets.count, "}")) {
    FutharkOperator target = {.rank = read_rank_field(reader), .writes = 1};
    read_operand_field(reader); // A guess at how often indices collide.
    target.destinations = read_list_field(reader);
    target.neutrals = read_list_field(reader);
    target.lambda = read_operator_lambda(reader);
    VECTOR_PUSH(reader->scratch, &statement->targets, target);
  }
  expect(reader, ",");
  statement->lambda = read_lambda(reader);
}

static void read_with_acc(FutharkReader *reader, Statement *statement) {
  expect(reader, "{");
  while (has_item(reader, statement->targets.count, "}")) {
    expect(reader, "(");
    FutharkOperator target = {.rank = read_rank_field(reader)};
    target.destinations = read_operands(reader, "{", "}");
    if (accept(reader, ",")) {
      expect(reader, "(");
      read_lambda_and_neutrals(reader, &target);
      expect(reader, ")");
    }
    expect(reader, ")");
    VECTOR_PUSH(reader->scratch, &statement->targets, target);
  }
  expect(reader, ",");
  statement->lambda = read_lambda(reader);
}

typedef struct {
  const char *word;
  void (*read)(FutharkReader *reader, Statement *statement);
  Form form;
  bool has_parentheses;
} Keyword;

static const Keyword keywords[] = {
    {"apply", read_apply, FORM_APPLY, false},
    {"if", read_if, FORM_IF, false},
    {"match", read_match, FORM_MATCH, false},
    {"loop", read_loop, FORM_FOR, false},
    {"assert", read_assert, FORM_ASSERT, true},
    {"iota8", read_iota, FORM_IOTA, true},
    {"iota16", read_iota, FORM_IOTA, true},
    {"iota32", read_iota, FORM_IOTA, true},
    {"iota64", read_iota, FORM_IOTA, true},
    {"replicate", read_shaped, FORM_REPLICATE, true},
    {"scratch", read_scratch, FORM_SCRATCH, true},
    {"copy", read_one_operand, FORM_COPY, true},
    {"manifest", read_manifest, FORM_COPY, true},
    {"opaque", read_one_operand, FORM_OPAQUE, true},
    {"trace", read_trace, FORM_ALIAS, true},
    {"coerce", read_shaped, FORM_ALIAS, true},
    {"reshape", read_shaped, FORM_RESHAPE, true},
    {"rearrange", read_permuted, FORM_REARRANGE, true},
    {"update_acc", read_update_acc, FORM_UPDATE_ACC, true},
    {"update_acc_unsafe", read_update_acc, FORM_UPDATE_ACC, true},
    {"map", read_map, FORM_SCREMA, true},
    {"redomap", read_redomap, FORM_SCREMA, true},
    {"scanomap", read_scanomap, FORM_SCREMA, true},
    {"screma", read_screma, FORM_SCREMA, true},
    {"streamSeq", read_stream, FORM_STREAM, true},
    {"scatter", read_scatter, FORM_SCATTER, true},
    {"hist", read_hist, FORM_SCATTER, true},
    {"with_acc", read_with_acc, FORM_WITH_ACC, true},
};

static bool read_keyword_form(FutharkReader *reader, Statement *statement) {
  for (size_t i = 0; i < COUNT_OF(keywords); i++) {
    if (!accept(reader, keywords[i].word)) {
      continue;
    }
    statement->form = keywords[i].form;
    if (keywords[i].has_parentheses) {
      expect(reader, "(");
    }
    keywords[i].read(reader, statement);
    if (keywords[i].has_parentheses) {
      expect(reader, ")");
    }
    return true;
  }
  return false;
}

static void read_expression(FutharkReader *reader, Statement *statement) {
  if (is_at_operand(reader)) {
    read_from_operand(reader, statement);
  } else if (is_at(reader, "[")) {
    statement->form = FORM_ARRAY;
    statement->operands = read_operands(reader, "[", "]");
    expect(reader, ":");
    read_type(reader);
  } else if (accept_prefix(reader, "concat@")) {
    read_concat(reader, statement);
  } else if (!read_keyword_form(reader, statement)) {
    read_primitive(reader, statement);
  }
}

Statement *read_statement(FutharkReader *reader) {
  Statement *statement = ARENA_NEW(reader->scratch, Statement);
  reader->statement_count++;
  expect(reader, "let");
  statement->pattern = read_variables(reader, "{", "}");
  expect(reader, "=");
  statement->flags = read_attributes(reader);
  statement->certificates = read_certificates(reader);
  statement->location = reader->source.location;
  read_expression(reader, statement);
  return statement;
}
