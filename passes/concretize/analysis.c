// Walks an entry in program order, so that keys mean the same in every process.
#include "passes/concretize/analysis.h"

#include <string.h>

SizeTerm *analysis_term(ShapeAnalysis *analysis, const Value *value) {
  if (value->kind == VALUE_LITERAL && scalar_is(value->type.scalar, CLASS_BITS)) {
    return term_constant(&analysis->pool, (int64_t)value->bits);
  }
  return map_get(&analysis->terms, value);
}

SizeTerm *analysis_size(ShapeAnalysis *analysis, const Value *size) {
  SizeTerm *term = analysis_term(analysis, size);
  if (!term || (term->kind == TERM_CONSTANT && term->number < 0)) {
    return NULL;
  }
  term->is_size = true;
  term->is_conditional |= analysis->pool.is_conditional;
  return term;
}

static void set_origin(ShapeAnalysis *analysis, const char *subject, Location location) {
  if (location.file && (!analysis->file || strcmp(analysis->file, location.file) != 0)) {
    analysis->file = arena_string(analysis->pool.arena, location.file, strlen(location.file));
  }
  location.file = location.file ? analysis->file : NULL;
  analysis->pool.origin = (Origin){subject, location};
}

static void want_terms(Arena *scratch, SizeTerms *wanted, SizeTerm *const *terms, size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (terms[i] && !terms[i]->is_needed) {
      terms[i]->is_needed = true;
      VECTOR_PUSH(scratch, wanted, terms[i]);
    }
  }
}

// Marks the terms that the decision needs, unless the plan would then have too many.
static bool reserve_terms(ShapeAnalysis *analysis, const Decision *decision) {
  Arena *scratch = analysis->terms.arena;
  size_t room = MAX_KEY_TERMS - analysis->plan.terms.count;
  SizeTerms wanted = {0};
  want_terms(scratch, &wanted, decision->terms.at, decision->terms.count);
  want_terms(scratch, &wanted, decision->guards.at, decision->guards.count);
  for (size_t i = 0; i < wanted.count && wanted.count <= room; i++) {
    want_terms(scratch, &wanted, wanted.at[i]->operands, MAX_TERM_OPERANDS);
  }
  bool fits = wanted.count <= room;
  for (size_t i = 0; i < wanted.count; i++) {
    wanted.at[i]->is_needed = fits;
    if (fits) {
      VECTOR_PUSH(analysis->pool.arena, &analysis->plan.terms, wanted.at[i]);
    }
  }
  return fits;
}

static Decision *add_decision(ShapeAnalysis *analysis, Decision decision) {
  Arena *arena = analysis->pool.arena;
  KeyPlan *plan = &analysis->plan;
  Decision *added = ARENA_NEW(arena, Decision);
  *added = decision;
  added->origin = analysis->pool.origin;
  added->guards = (SizeTerms){0};
  added->terms = (SizeTerms){0};
  for (size_t i = 0; i < decision.terms.count; i++) {
    VECTOR_PUSH(arena, &added->terms, decision.terms.at[i]);
  }
  plan->key_bytes += decision_bytes(added);
  VECTOR_PUSH(arena, &plan->decisions, added);
  return added;
}

Decision *analysis_decide(ShapeAnalysis *analysis, Decision decision) {
  uintptr_t question[3 + 2 * MAX_RANK] = {decision.kind, decision.rank, decision.word};
  for (size_t i = 0; i < decision.terms.count; i++) {
    question[3 + i] = (uintptr_t)decision.terms.at[i];
  }
  size_t length = (3 + decision.terms.count) * sizeof question[0];
  Decision *twin = dictionary_get(&analysis->twins, question, length);
  bool has_room = twin || analysis->plan.key_bytes + decision_bytes(&decision) <= MAX_KEY_BYTES;
  if (!has_room || !reserve_terms(analysis, &decision)) {
    return NULL;
  }
  if (!twin) {
    twin = add_decision(analysis, decision);
    dictionary_put(&analysis->twins, question, length, twin);
  }
  return twin;
}

static void bind_word(ShapeAnalysis *analysis, const Value *value, size_t word, const char *name) {
  analysis->pool.origin.subject = name;
  map_put(&analysis->terms, value, term_word(&analysis->pool, word));
}

static const char *copy_name(Arena *arena, const Value *value, const char *fallback) {
  return value->name ? arena_string(arena, value->name, strlen(value->name)) : fallback;
}

static void analyse_parameter(ShapeAnalysis *analysis, const Value *parameter) {
  Arena *arena = analysis->pool.arena;
  size_t word = analysis->plan.word_count;
  size_t rank = value_rank(parameter);
  analysis->plan.word_count += argument_word_count(rank);
  const char *name =
      copy_name(arena, parameter, arena_format(arena, "argument %zu", parameter->position + 1));
  if (rank == 0) {
    if (scalar_is(parameter->type.scalar, CLASS_BITS)) {
      bind_word(analysis, parameter, word, name);
    }
    return;
  }
  analysis->pool.origin.subject = name;
  Decision layout = {DECIDE_LAYOUT, .rank = rank, .word = word};
  map_put(&analysis->decisions, parameter, analysis_decide(analysis, layout));
  for (size_t axis = 0; axis < rank; axis++) {
    const Value *size = value_size(parameter, axis);
    if (value_owns_size(parameter, axis)) {
      const char *unnamed = arena_format(arena, "size %zu of %s", axis, name);
      bind_word(analysis, size, word + SIZE_WORDS + axis, copy_name(arena, size, unnamed));
    }
  }
}

static void analyse_region(ShapeAnalysis *analysis, const Region *region) {
  FOR_EACH_OP (op, region) {
    for (size_t i = 0; i < op->regions.count; i++) {
      analyse_region(analysis, op->regions.at[i]);
    }
    set_origin(analysis, opcode_info(op->code)->name, op->attributes.location);
    // An empty map may give its rows sizes that they could not have.
    analysis->pool.is_conditional = region->parent || op->code == OP_MAP;
    analyse_op(analysis, op);
  }
}

static SizeTerm *extreme(TermPool *pool, Opcode code, SizeTerm *first, SizeTerm *second) {
  if (!first || !second || first == second) {
    return first ? first : second;
  }
  return term_new(
      pool, (SizeTerm){TERM_SCALAR, code, SCALAR_I64, SCALAR_I64, .operands = {first, second}});
}

// A term that is 0 if the array is empty along an axis whose size is known. Null if none can be.
static SizeTerm *least_size(ShapeAnalysis *analysis, const Value *array) {
  SizeTerm *least = NULL;
  for (size_t axis = 0; axis < value_rank(array); axis++) {
    SizeTerm *size = analysis_size(analysis, value_size(array, axis));
    if (size && (size->kind != TERM_CONSTANT || size->number == 0)) {
      least = extreme(&analysis->pool, OP_MIN, least, size);
    }
  }
  return least;
}

// It comes first in the key, since it overrides all others.
static void decide_results(ShapeAnalysis *analysis, Values results) {
  SizeTerm *fullest = NULL;
  for (size_t i = 0; i < results.count; i++) {
    SizeTerm *least = least_size(analysis, results.at[i]);
    if (!least) {
      return;
    }
    fullest = extreme(&analysis->pool, OP_MAX, fullest, least);
  }
  Decision question = {DECIDE_RESULTS, .terms = {&fullest, 1, 0}};
  Decision *decision = fullest ? analysis_decide(analysis, question) : NULL;
  Decision **decisions = analysis->plan.decisions.at;
  for (size_t i = analysis->plan.decisions.count; decision && i-- > 1;) {
    decisions[i] = decisions[i - 1];
    decisions[i - 1] = decision;
  }
}

static void lay_out(ShapeAnalysis *analysis) {
  KeyPlan *plan = &analysis->plan;
  size_t slot = 0;
  for (size_t i = 0; i < analysis->pool.all.count; i++) {
    SizeTerm *term = analysis->pool.all.at[i];
    if (term->is_needed) {
      plan->terms.at[slot] = term;
      term_set_slot(term, (uint8_t)slot++);
    }
  }
  size_t offset = 0;
  for (size_t i = 0; i < plan->decisions.count; i++) {
    plan->decisions.at[i]->offset = offset;
    offset += decision_bytes(plan->decisions.at[i]);
  }
}

ShapeAnalysis analyse_shapes(Arena *arena, Arena *scratch, const Function *entry) {
  ShapeAnalysis analysis = {.pool = {.arena = arena, .known.map.arena = scratch},
                            .terms.arena = scratch,
                            .decisions.arena = scratch,
                            .twins.map.arena = scratch};
  const Region *body = entry->body;
  set_origin(&analysis, "", entry->attributes.location);
  for (size_t i = 0; i < body->parameters.count; i++) {
    analyse_parameter(&analysis, body->parameters.at[i]);
  }
  analyse_region(&analysis, body);
  set_origin(&analysis, "yield", entry->attributes.location);
  analysis.pool.is_conditional = false;
  decide_results(&analysis, body->yields);
  lay_out(&analysis);
  return analysis;
}
