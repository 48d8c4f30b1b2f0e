// Parses one instruction with its operands.
//
// What is rare is rewritten here into instructions that count for nothing: a special register or a
// negated predicate is first moved to a register, brx.idx becomes a chain of branches, cp.async
// becomes a load and a store, ldmatrix and stmatrix become an access for each matrix, and a call is
// wrapped in copies of its parameters.
#include "compute/compute.h"
#include "ptx/parser.h"

#include <string.h>

void emit(Parser *parser, Instruction instruction) {
  instruction.compute = compute_for(&instruction);
  instruction.keeps_rolled = parser->keeps_rolled;
  parser->keeps_rolled = false;
  APPEND(parser->function->code, instruction);
}

// Emits a helper instruction with one result, and returns that.
static Operand emit_helper(Parser *parser, Instruction helper) {
  helper.line = parser->token.line;
  helper.source_type = helper.type;
  helper.result_count = 1;
  helper.result_bits = helper.opcode == OP_SETP ? 1 : (uint8_t)type_bits(helper.type);
  helper.results[0] = new_registers(parser, 1);
  emit(parser, helper);
  return helper.results[0];
}

static Operand read_special(Parser *parser, Text name) {
  static const struct {
    const char *name;
    Special special;
  } specials[] = {
      {"%tid", SPECIAL_TID},
      {"%ntid", SPECIAL_NTID},
      {"%ctaid", SPECIAL_CTAID},
      {"%nctaid", SPECIAL_NCTAID},
      {"%laneid", SPECIAL_LANEID},
      {"%warpid", SPECIAL_WARPID},
      {"%nwarpid", SPECIAL_NWARPID},
      {"%smid", SPECIAL_SMID},
      {"%nsmid", SPECIAL_NSMID},
      {"%gridid", SPECIAL_GRIDID},
      {"%lanemask_eq", SPECIAL_LANEMASK_EQ},
      {"%lanemask_lt", SPECIAL_LANEMASK_LT},
      {"%lanemask_le", SPECIAL_LANEMASK_LE},
      {"%lanemask_gt", SPECIAL_LANEMASK_GT},
      {"%lanemask_ge", SPECIAL_LANEMASK_GE},
      {"%clock", SPECIAL_CLOCK},
      {"%clock64", SPECIAL_CLOCK},
      {"%globaltimer", SPECIAL_CLOCK},
      {"%dynamic_smem_size", SPECIAL_DYNAMIC_SHARED},
      {"%total_smem_size", SPECIAL_TOTAL_SHARED},
  };
  const char *last = name.start + name.length - 1;
  bool has_axis = name.length > 2 && last[-1] == '.' && *last >= 'x' && *last <= 'z';
  Text stem = {name.start, name.length - (has_axis ? 2 : 0)};
  for (size_t i = 0; i < COUNT_OF(specials); i++) {
    if (text_is(stem, specials[i].name) && has_axis == (specials[i].special <= SPECIAL_NCTAID)) {
      return emit_helper(parser, (Instruction){.opcode = OP_SPECIAL,
                                               .type = TYPE_U64,
                                               .target = specials[i].special,
                                               .offset = has_axis ? *last - 'x' : 0});
    }
  }
  if (text_is(name, "WARP_SZ")) {
    return new_constant(parser, WARP_SIZE, NULL);
  }
  parse_error(parser, "unknown register or variable '%.*s'", TEXT(name));
}

static uint64_t parse_offset(Parser *parser) {
  return accept(parser, "+") || looking_at(parser, "-") ? parse_literal(parser, TYPE_S64) : 0;
}

static Variable *find_variable(const Parser *parser, Text name) {
  const Symbol *symbol = find_symbol(parser, name);
  return symbol ? symbol->variable : NULL;
}

// Parses one value, and gives the type that it was declared with if it is a register.
static Operand parse_value(Parser *parser, Type literal_type, Type *declared) {
  *declared = TYPE_NONE;
  bool negated = accept(parser, "!");
  if (parser->token.kind != TOKEN_WORD) {
    return new_constant(parser, parse_literal(parser, literal_type) ^ negated, NULL);
  }
  Text name = expect_word(parser);
  Operand value = find_register(parser, name, declared);
  if (value != 0 && negated) {
    Instruction negation = {.opcode = OP_NOT, .type = TYPE_PRED, .source_count = 1};
    negation.sources[0] = value;
    return emit_helper(parser, negation);
  }
  if (value != 0) {
    return value;
  }
  Variable *variable = find_variable(parser, name);
  return variable ? new_constant(parser, parse_offset(parser), variable)
                  : read_special(parser, name);
}

static void add_source(Parser *parser, Instruction *instruction, Operand source) {
  if (instruction->source_count == MAX_SOURCES) {
    parse_error(parser, "too many operands");
  }
  instruction->sources[instruction->source_count++] = source;
}

static void add_result(Parser *parser, Instruction *instruction, Operand result) {
  if (instruction->result_count == MAX_RESULTS) {
    parse_error(parser, "too many operands");
  }
  instruction->results[instruction->result_count++] = result;
}

// Of the source that comes next. In fma.f32.f16 and its like, the last has the result's type.
static Type next_source_type(const Instruction *instruction) {
  Opcode opcode = instruction->opcode;
  unsigned position = instruction->source_count;
  bool is_selected = opcode == OP_SLCT && position < 2;
  bool is_addend =
      opcode == OP_FMA ? position == 2 : (opcode == OP_ADD || opcode == OP_SUB) && position == 1;
  return is_selected || is_addend ? instruction->type : instruction->source_type;
}

static void parse_source(Parser *parser, Instruction *instruction) {
  Type declared = TYPE_NONE;
  Operand source = parse_value(parser, next_source_type(instruction), &declared);
  add_source(parser, instruction, source);
  if (declared == TYPE_B128) {
    add_source(parser, instruction, source + 1);
  }
}

static void parse_result(Parser *parser, Instruction *instruction) {
  Text name = expect_word(parser);
  Type declared = instruction->type;
  Operand result =
      text_is(name, "_") ? new_registers(parser, 2) : find_register(parser, name, &declared);
  if (result == 0) {
    parse_error(parser, "unknown register '%.*s'", TEXT(name));
  }
  if (instruction->result_count == 0) {
    instruction->result_bits = (uint8_t)smaller(type_bits(declared), 64);
  }
  add_result(parser, instruction, result);
  if (declared == TYPE_B128 && !(text_is(name, "_") && instruction->opcode == OP_MOV)) {
    add_result(parser, instruction, result + 1);
  }
}

// One element, or several in braces.
static void parse_elements(Parser *parser, Instruction *instruction,
                           void (*parse_element)(Parser *, Instruction *)) {
  bool is_vector = accept(parser, "{");
  do {
    parse_element(parser, instruction);
  } while (is_vector && accept(parser, ","));
  if (is_vector) {
    expect(parser, "}");
  }
}

static void parse_address(Parser *parser, Instruction *instruction) {
  expect(parser, "[");
  Type declared = TYPE_NONE;
  Operand base = parse_value(parser, TYPE_U64, &declared);
  const Variable *variable = base < 0 ? parser->function->constants.at[-base].base : NULL;
  add_source(parser, instruction, base);
  instruction->offset = (int64_t)parse_offset(parser);
  instruction->flags |= type_bits(declared) == 32 ? FLAG_SHORT_ADDRESS : 0;
  expect(parser, "]");
  if (variable && (instruction->space == SPACE_GENERIC || instruction->space == SPACE_PARAM)) {
    instruction->space = variable->space;
  } else if (instruction->space == SPACE_PARAM && !parser->function->is_entry) {
    instruction->space = SPACE_CALL;
  }
}

static void parse_operands(Parser *parser, Instruction *instruction, const char *letters) {
  for (const char *letter = letters; *letter; letter++) {
    if (*letter == 'S' && !looking_at(parser, ",")) {
      return;
    }
    if (letter != letters) {
      expect(parser, ",");
    }
    if (*letter == 'd') {
      parse_elements(parser, instruction, parse_result);
      if (accept(parser, "|")) {
        parse_result(parser, instruction);
      }
    } else if (*letter == 'a') {
      parse_address(parser, instruction);
    } else {
      parse_elements(parser, instruction, parse_source);
    }
  }
}

// The carry flag is a register like any other: the last source, and the second result.
static void add_carry(Parser *parser, Instruction *instruction) {
  if (parser->carry == 0) {
    parser->carry = new_registers(parser, 1);
  }
  if (has_flag(instruction, FLAG_CARRY_IN)) {
    add_source(parser, instruction, parser->carry);
  }
  if (has_flag(instruction, FLAG_CARRY_OUT)) {
    add_result(parser, instruction, parser->carry);
  }
}

static bool is_cut_evenly(Type type, unsigned pieces) {
  unsigned piece_bits = type_bits(type) / pieces;
  return piece_bits <= 64 && (pieces == 1 || ((pieces == 2 || pieces == 4) && piece_bits >= 8));
}

// Whether vector operands have the lengths that the mnemonic promises.
static bool operands_fit(const Instruction *instruction) {
  unsigned results = instruction->result_count;
  unsigned sources = instruction->source_count;
  unsigned elements = instruction->elements;
  switch (instruction->opcode) {
  case OP_LD:
    return results == elements && sources == 1;
  case OP_ST:
    return sources == 1 + elements;
  case OP_ATOM:
    return results == (has_flag(instruction, FLAG_NO_RESULT) ? 0 : elements) &&
           sources == 1 + elements * (instruction->mode == MODE_CAS ? 2 : 1);
  case OP_MOV:
    return is_cut_evenly(instruction->type, results) && is_cut_evenly(instruction->type, sources);
  case OP_SETP:
  case OP_SHFL:
  case OP_MATCH:
    return results <= 2 && sources <= 4;
  default:
    return results <= 1U + has_flag(instruction, FLAG_CARRY_OUT) && sources <= 4;
  }
}

static void emit_branch(Parser *parser, Instruction branch, Text label) {
  APPEND(parser->jumps, (Jump){label, parser->function->code.count, parser->depth});
  emit(parser, branch);
}

// Lets the lanes that fail a guard jump over the instructions that replace the guarded one.
// Returns the branch, whose target the caller sets; without a guard it is a no-op.
static uint32_t emit_skip(Parser *parser, const Instruction *guarded) {
  emit(parser, (Instruction){.opcode = guarded->guard ? OP_BRA : OP_NOP,
                             .weight = guarded->weight,
                             .guard = guarded->guard,
                             .flags = guarded->flags ^ FLAG_GUARD_NEGATED,
                             .line = guarded->line});
  return parser->function->code.count - 1;
}

static void finish_skip(Parser *parser, uint32_t skip) {
  parser->function->code.at[skip].target = parser->function->code.count;
}

static void parse_indexed_branch(Parser *parser, const Instruction *instruction) {
  Type declared = TYPE_NONE;
  Operand index = parse_value(parser, TYPE_U32, &declared);
  expect(parser, ",");
  const Symbol *list = find_symbol(parser, parser->token.text);
  if (!list || list->kind != SYMBOL_BRANCH_TARGETS) {
    unexpected(parser, "a list of branch targets");
  }
  advance(parser);
  uint32_t skip = emit_skip(parser, instruction);
  for (uint32_t i = 0; i < list->count; i++) {
    Instruction test = {.opcode = OP_SETP, .type = TYPE_U32, .mode = MODE_EQ, .source_count = 2};
    test.sources[0] = index;
    test.sources[1] = new_constant(parser, i, NULL);
    Instruction branch = {.opcode = OP_BRA, .line = instruction->line};
    branch.guard = emit_helper(parser, test);
    emit_branch(parser, branch, list->targets[i]);
  }
  emit(parser, (Instruction){.opcode = OP_TRAP, .line = instruction->line});
  finish_skip(parser, skip);
}

static void emit_copy(Parser *parser, Variable *to, Variable *from) {
  uint64_t size = smaller(to->size, from->size);
  uint64_t unit = 8;
  for (uint64_t offset = 0; offset < size; offset += unit) {
    while (unit > size - offset) {
      unit /= 2;
    }
    Instruction access = {.opcode = OP_LD, .type = TYPE_B64, .space = SPACE_CALL, .elements = 1};
    access.element_bytes = (uint8_t)unit;
    access.line = parser->token.line;
    access.source_count = 1;
    access.sources[0] = new_constant(parser, offset, from);
    access.sources[1] = emit_helper(parser, access);
    access.sources[0] = new_constant(parser, offset, to);
    access.source_count = 2;
    access.opcode = OP_ST;
    emit(parser, access);
  }
}

static Variable *parse_argument(Parser *parser) {
  Variable *variable = find_variable(parser, parser->token.text);
  if (!variable || variable->space != SPACE_CALL) {
    unexpected(parser, "a .param variable");
  }
  advance(parser);
  return variable;
}

static void parse_arguments(Parser *parser, const Function *callee) {
  uint32_t count = 0;
  if (accept(parser, ",")) {
    expect(parser, "(");
    while (!accept(parser, ")")) {
      Variable *argument = parse_argument(parser);
      if (count < callee->parameters.count) {
        emit_copy(parser, callee->parameters.at[count], argument);
      }
      count++;
      accept(parser, ",");
    }
  }
  if (count != callee->parameters.count) {
    parse_error(parser, "'%s' takes %u arguments", callee->name, callee->parameters.count);
  }
}

static void parse_call(Parser *parser, const Instruction *instruction) {
  Variable *result = NULL;
  if (accept(parser, "(")) {
    result = parse_argument(parser);
    expect(parser, ")");
    expect(parser, ",");
  }
  const Symbol *symbol = find_symbol(parser, parser->token.text);
  if (!symbol || symbol->kind != SYMBOL_FUNCTION || symbol->function->is_entry) {
    unexpected(parser, "the name of a .func (indirect calls are not simulated)");
  }
  advance(parser);
  Function *callee = symbol->function;
  uint32_t skip = emit_skip(parser, instruction);
  parse_arguments(parser, callee);
  if (strcmp(callee->name, "__assertfail") == 0) {
    emit(parser, (Instruction){.opcode = OP_TRAP, .line = instruction->line});
  } else {
    callee->called_at = instruction->line;
    emit(parser, (Instruction){.opcode = OP_CALL, .target = parser->module->callees.count});
    APPEND(parser->module->callees, callee);
  }
  if (result && callee->returns.count == 1) {
    emit_copy(parser, result, callee->returns.at[0]);
  }
  finish_skip(parser, skip);
}

// How many of a copy's bytes come from its source; the others are zeros.
static Operand parse_source_bytes(Parser *parser, Operand all_bytes) {
  Type declared = TYPE_NONE;
  Operand given = parse_value(parser, TYPE_U32, &declared);
  if (declared != TYPE_PRED) {
    return given;
  }
  return emit_helper(parser, (Instruction){.opcode = OP_SELP,
                                           .type = TYPE_U32,
                                           .source_count = 3,
                                           .sources = {0, all_bytes, given}});
}

// The load's second source says how many bytes it reads.
static void parse_async_copy(Parser *parser, Instruction copy) {
  copy.type = copy.source_type = TYPE_B32;
  copy.element_bytes = sizeof(uint32_t);
  Instruction load = copy;
  Instruction store = copy;
  load.opcode = OP_LD;
  load.space = SPACE_GLOBAL;
  load.result_bits = 32;
  store.opcode = OP_ST;
  store.space = SPACE_SHARED;
  store.weight = 0;
  parse_address(parser, &store);
  expect(parser, ",");
  parse_address(parser, &load);
  expect(parser, ",");
  uint64_t bytes = parse_literal(parser, TYPE_U32);
  if (bytes != 4 && bytes != 8 && bytes != 16) {
    parse_error(parser, "cp.async copies 4, 8 or 16 bytes");
  }
  Operand extras[2];
  unsigned extra_count = 0;
  Operand all_bytes = new_constant(parser, bytes, NULL);
  while (extra_count < COUNT_OF(extras) && accept(parser, ",")) {
    extras[extra_count++] = parse_source_bytes(parser, all_bytes);
  }
  add_source(parser, &load, extra_count > has_flag(&copy, FLAG_CACHE_HINT) ? extras[0] : all_bytes);
  load.elements = store.elements = (uint8_t)(bytes / copy.element_bytes);
  for (unsigned i = 0; i < load.elements; i++) {
    add_result(parser, &load, new_registers(parser, 1));
    add_source(parser, &store, load.results[i]);
  }
  emit(parser, load);
  emit(parser, store);
}

static Operand emit_binary(Parser *parser, Opcode opcode, Type type, Operand a, Operand b) {
  return emit_helper(
      parser, (Instruction){.opcode = opcode, .type = type, .source_count = 2, .sources = {a, b}});
}

// Eight lanes give the addresses of a matrix's rows, and four lanes hold the words of each row.
static Operand find_matrix_word(Parser *parser, const Instruction *whole, unsigned matrix) {
  Operand lane = emit_helper(
      parser, (Instruction){.opcode = OP_SPECIAL, .type = TYPE_U64, .target = SPECIAL_LANEID});
  Operand two = new_constant(parser, 2, NULL);
  Operand row = emit_binary(parser, OP_SHR, TYPE_U32, lane, two);
  Operand first_giver = new_constant(parser, 8ULL * matrix, NULL);
  Operand giver = emit_binary(parser, OP_ADD, TYPE_U32, row, first_giver);
  Operand last_lane = new_constant(parser, WARP_SIZE - 1, NULL);
  Operand all_lanes = new_constant(parser, UINT32_MAX, NULL);
  Operand start = emit_helper(
      parser, (Instruction){.opcode = OP_SHFL,
                            .mode = MODE_IDX,
                            .flags = FLAG_SYNC | (whole->flags & FLAG_GUARD_NEGATED),
                            .guard = whole->guard,
                            .type = TYPE_B32,
                            .source_count = 4,
                            .sources = {whole->sources[0], giver, last_lane, all_lanes}});
  Operand word = emit_binary(parser, OP_AND, TYPE_B32, lane, new_constant(parser, 3, NULL));
  Operand offset = emit_binary(parser, OP_SHL, TYPE_B32, word, two);
  return emit_binary(parser, OP_ADD, TYPE_U32, start, offset);
}

static void parse_matrices(Parser *parser, Instruction whole, const Form *form) {
  parse_operands(parser, &whole, form->operands);
  bool loads = whole.opcode == OP_LOAD_MATRICES;
  if ((loads ? whole.result_count : whole.source_count - 1) != whole.elements) {
    parse_error(parser, "'%.*s' needs a register for each matrix", TEXT(form->mnemonic));
  }
  // A load may overwrite the address, so all the words are found first.
  Operand words[MAX_RESULTS] = {0};
  for (unsigned i = 0; i < whole.elements; i++) {
    words[i] = find_matrix_word(parser, &whole, i);
  }
  for (unsigned i = 0; i < whole.elements; i++) {
    // The low half of a generic address is the address in shared memory.
    Instruction access = whole;
    access.opcode = loads ? OP_LD : OP_ST;
    access.space = SPACE_SHARED;
    access.flags = FLAG_SHORT_ADDRESS | (whole.flags & FLAG_GUARD_NEGATED);
    access.type = access.source_type = TYPE_B32;
    access.elements = 1;
    access.element_bytes = sizeof(uint32_t);
    access.source_count = access.result_count = 0;
    add_source(parser, &access, words[i]);
    if (loads) {
      add_result(parser, &access, whole.results[i]);
    } else {
      add_source(parser, &access, whole.sources[1 + i]);
    }
    emit(parser, access);
  }
}

// A cache policy is only ever a hint, so every one is zero.
static void parse_policy(Parser *parser, Instruction instruction, const Form *form) {
  parse_operands(parser, &instruction, form->operands);
  instruction.opcode = OP_MOV;
  instruction.source_count = 1;
  instruction.sources[0] = 0;
  emit(parser, instruction);
}

static void parse_ordinary(Parser *parser, Instruction instruction, const Form *form) {
  parse_operands(parser, &instruction, form->operands);
  if (has_flag(&instruction, FLAG_CACHE_HINT)) {
    instruction.sources[--instruction.source_count] = 0;
  }
  if (has_flag(&instruction, FLAG_CARRY_IN | FLAG_CARRY_OUT)) {
    add_carry(parser, &instruction);
  }
  if (!operands_fit(&instruction)) {
    parse_error(parser, "wrong number of operands for '%.*s'", TEXT(form->mnemonic));
  }
  emit(parser, instruction);
}

static Operand parse_guard(Parser *parser) {
  Type type = TYPE_NONE;
  Operand guard = find_register(parser, parser->token.text, &type);
  if (type != TYPE_PRED) {
    unexpected(parser, "a predicate register");
  }
  advance(parser);
  return guard;
}

void parse_instruction(Parser *parser) {
  bool is_guarded = accept(parser, "@");
  bool is_negated = is_guarded && accept(parser, "!");
  Operand guard = is_guarded ? parse_guard(parser) : 0;
  if (parser->token.kind != TOKEN_WORD) {
    unexpected(parser, "an instruction");
  }
  const Form *form = decode_mnemonic(parser, parser->token.text);
  Instruction instruction = form->instruction;
  instruction.line = parser->token.line;
  instruction.guard = guard;
  instruction.flags |= is_negated ? FLAG_GUARD_NEGATED : 0;
  advance(parser);
  if (instruction.opcode == OP_BRA) {
    emit_branch(parser, instruction, expect_word(parser));
  } else if (instruction.opcode == OP_BRX) {
    parse_indexed_branch(parser, &instruction);
  } else if (instruction.opcode == OP_CALL) {
    parse_call(parser, &instruction);
  } else if (instruction.opcode == OP_ASYNC_COPY) {
    parse_async_copy(parser, instruction);
  } else if (instruction.opcode == OP_LOAD_MATRICES || instruction.opcode == OP_STORE_MATRICES) {
    parse_matrices(parser, instruction, form);
  } else if (instruction.opcode == OP_POLICY) {
    parse_policy(parser, instruction, form);
  } else {
    parse_ordinary(parser, instruction, form);
  }
  expect(parser, ";");
}
