// The affine analysis, on bodies of a segmap over indices i < n and j < m.
#include "ir/analysis/affine.h"
#include "test/unit/harness/harness.h"

#include "frontend/parse.h"
#include "ir/scalar.h"
#include "support/text.h"
#include "tools/generate/random.h"

#include <inttypes.h>
#include <string.h>

enum {
  I = 1 << 0,
  J = 1 << 1,
  RANDOM_BODIES = 300,
  RANDOM_OPS = 40,
  CHAIN_LENGTH = 10000,
};

static Trap trap;
static Module module;
static Arena *const arena = &module.arena;
static const Region *body;
static AffineAnalysis analysis;

static void begin(void) {
  module_init(&module, &trap);
}

static void end(void) {
  module_free(&module);
}

// The code defines `p`, which the body yields.
static Value *analyse(const char *code) {
  end();
  begin();
  const char *text =
      arena_format(arena,
                   "#[level(segop)] entry main(xs: [n][m]i64, a: i64, b: i64) -> [n][m]i64 {\n"
                   "  yield segmap(n, m) |i, j| {\n%s\nyield p\n}\n}\n",
                   code);
  parse_hed(&module, arena, "test.hed", text, strlen(text));
  body = module.functions.at[0]->body->last->regions.at[0];
  analysis = affine_analyse(arena, body);
  return body->yields.at[0];
}

static const char *describe_form(AffineForm form) {
  Text text = {.arena = arena};
  for (size_t i = 0; i < form.count; i++) {
    AffineTerm term = form.at[i];
    text_format(&text, "%s%" PRId64, i > 0 ? " + " : "", (int64_t)term.scale);
    for (size_t k = 0; k < term.factors.count; k++) {
      text_format(&text, "*%s", term.factors.at[k]->name);
    }
    if (term.variable) {
      text_format(&text, "*[%s]", term.variable->name);
    }
  }
  return text_string(&text);
}

static const struct {
  const char *code;
  const char *form;
  const char *shifted;
} FORMS[] = {
    {"p = add(j, 3)", "1*[j] + 3", "j"},
    {"p = sub(add(b, j), a)", "1*b + 1*[j] + -1*a", "j"},
    {"p = sub(a, j)", "1*a + -1*[j]", NULL},
    {"p = add(mul(add(i, 1), m), j)", "1*m*[i] + 1*m + 1*[j]", NULL},
    {"p = sub(mul(mul(i, a), b), mul(mul(b, i), a))", "", NULL},
    {"p = add(shl(j, 2), neg(j))", "3*[j]", NULL},
    {"p = shl(j, a)", "1*[p]", "p"},
    {"p = mul(i, j)", "1*[p]", "p"},
    {"x = xs[i, j]\np = add(x, mul(x, 2))", "3*[x]", NULL},
    {"s = add(j, a)\np = add(mul(div(s, b), b), rem(s, b))", "1*[j] + 1*a", "j"},
    {"p = add(mul(mod(j, 4), a), mul(floor_div(j, 4), mul(a, 4)))", "1*a*[j]", NULL},
    {"q = div(j, a)\np = add(rem(j, a), add(mul(rem(q, b), a), mul(div(q, b), mul(a, b))))",
     "1*[j]", "j"},
    {"q = div(j, a)\nr = rem(j, a)\np = add(mul(q, b), r)", "1*b*[q] + 1*[r]", NULL},
    {"q = div(j, a)\nr = mod(j, a)\np = add(mul(q, a), r)", "1*a*[q] + 1*[r]", NULL},
};

START_TEST(forms_are_sums_of_distinct_terms) {
  Value *position = analyse(FORMS[_i].code);
  AffineForm form = affine_form(&analysis, position);
  ck_assert_str_eq(describe_form(form), FORMS[_i].form);
  const Value *shifted = affine_shifted_variable(form);
  ck_assert_pstr_eq(shifted ? shifted->name : NULL, FORMS[_i].shifted);
}

static const struct {
  const char *code;
  Motion motion;
} MOTIONS[] = {
    {"p = add(a, b)", {0, 0, 0, 0}},
    {"p = add(mul(i, m), j)", {I | J, I | J, I | J, I}},
    {"p = add(j, j)", {J, J, J, J}},
    {"p = sub(add(i, j), i)", {I | J, I | J, J, 0}},
    {"p = min(rem(add(mul(i, m), j), a), b)", {I | J, I | J, I | J, I}},
    {"p = select(lt(i, a), j, b)", {I | J, I | J, J, 0}},
    {"p = add(xs[i, 0], j)", {I | J, J, I | J, I}},
    {"p = for(a; init: 0) |k, s| { yield add(xs[i, k], mul(s, j)) }", {I | J, J, 0, 0}},
    {"p = if(lt(a, b)) { yield i } else { yield a }", {I, I, 0, 0}},
};

START_TEST(motions_say_how_far_a_value_moves) {
  Value *position = analyse(MOTIONS[_i].code);
  Motion motion = affine_motion(&analysis, VALUES(position));
  ck_assert_uint_eq(motion.uses, MOTIONS[_i].motion.uses);
  ck_assert_uint_eq(motion.direct, MOTIONS[_i].motion.direct);
  ck_assert_uint_eq(motion.moves, MOTIONS[_i].motion.moves);
  ck_assert_uint_eq(motion.jumps, MOTIONS[_i].motion.jumps);
}

START_TEST(a_loop_adds_its_counter_and_then_what_it_carries) {
  const Region *loop =
      loop_body(analyse("p, q = for(a; init: 0, 0) |k, s, t| { yield add(k, i), add(s, t) }")->op);
  ck_assert_uint_eq(affine_motion(&analysis, values_slice(loop->yields, 0, 1)).uses, I | 1 << 2);
  ck_assert_uint_eq(affine_motion(&analysis, values_slice(loop->yields, 1, 1)).uses, 1 << 3);
}

static const struct {
  const char *code;
  unsigned recovered;
} POSITIONS[] = {
    {"p = sub(a, mul(j, 3))", J},
    {"p = mul(j, a)", 0},
    {"p = add(i, j)", 0},
    {"p = add(mul(i, m), j)", I | J},
    {"p = add(mul(j, n), i)", I | J},
    {"p = add(mul(i, n), j)", 0},
    {"p = mul(sub(mul(add(i, a), m), j), 2)", I | J},
    {"p = add(mul(i, m), mul(j, 2))", 0},
    {"p = div(j, a)", 0},
    {"p = add(mul(xs[i, 0], m), j)", J},
};

static unsigned recovered_indices(Values positions) {
  Values known = affine_recoverable(&analysis, positions);
  return (values_contain(known, body->parameters.at[0]) ? I : 0) |
         (values_contain(known, body->parameters.at[1]) ? J : 0);
}

START_TEST(indices_are_recovered_from_a_position) {
  Value *position = analyse(POSITIONS[_i].code);
  ck_assert_uint_eq(recovered_indices(VALUES(position)), POSITIONS[_i].recovered);
}

START_TEST(a_dividend_is_recovered_from_both_of_its_parts) {
  const Op *read = analyse("s = add(mul(i, m), j)\np = xs[add(rem(s, a), 1), div(s, a)]")->op;
  ck_assert_uint_eq(recovered_indices(op_group(read, LABEL_AT)), I | J);
  read = analyse("s = add(mul(i, m), j)\np = xs[rem(s, b), div(s, a)]")->op;
  ck_assert_uint_eq(recovered_indices(op_group(read, LABEL_AT)), 0);
}

static const char *random_operand(Random *random, size_t defined) {
  static const char *const LEAVES[] = {"i", "j", "a", "b", "m", "2", "-3", "4611686018427387904"};
  return defined == 0 || one_in(random, 2)
             ? LEAVES[random_below(random, defined == 0 ? 5 : COUNT_OF(LEAVES))]
             : arena_format(arena, "v%zu", random_below(random, defined));
}

static char *random_body(Random *random, Arena *kept) {
  static const char *const CODES[] = {"add", "add", "sub", "mul", "shl", "min"};
  Text text = {.arena = kept};
  for (size_t i = 0; i < RANDOM_OPS; i++) {
    const char *left = random_operand(random, i);
    const char *right = random_operand(random, i);
    if (one_in(random, 5)) {
      bool floors = one_in(random, 2);
      text_format(&text, "v%zu = add(add(mul(%s(%s, a), a), %s), %s(%s, a))\n", i,
                  floors ? "floor_div" : "div", left, right, floors ? "mod" : "rem", left);
    } else {
      text_format(&text, "v%zu = %s(%s, %s)\n", i, CODES[random_below(random, COUNT_OF(CODES))],
                  left, right);
    }
  }
  text_format(&text, "p = add(v%d, i)", RANDOM_OPS - 1);
  return arena_format(kept, "%s", text_string(&text));
}

static uint64_t number_of(const uint64_t *numbers, const Value *value) {
  return value->kind == VALUE_LITERAL ? value->bits : numbers[value->id];
}

static uint64_t evaluate_form(const uint64_t *numbers, AffineForm form) {
  uint64_t sum = 0;
  for (size_t i = 0; i < form.count; i++) {
    AffineTerm term = form.at[i];
    uint64_t product = term.scale * (term.variable ? number_of(numbers, term.variable) : 1);
    for (size_t k = 0; k < term.factors.count; k++) {
      product *= number_of(numbers, term.factors.at[k]);
    }
    sum += product;
  }
  return sum;
}

START_TEST(a_form_has_the_value_of_its_code) {
  Random random = {1};
  Arena kept = {.trap = &trap};
  for (size_t round = 0; round < RANDOM_BODIES; round++) {
    analyse(random_body(&random, &kept));
    uint64_t *numbers = ARENA_ARRAY(arena, uint64_t, module.value_count);
    for (size_t id = 0; id < module.value_count; id++) {
      numbers[id] = 2 * random_below(&random, 100) - 99;
    }
    FOR_EACH_OP (op, body) {
      Value *result = op->results.at[0];
      uint64_t operands[] = {number_of(numbers, op->operands.at[0]),
                             number_of(numbers, op->operands.at[1])};
      ck_assert(scalar_evaluate(op->code, SCALAR_I64, SCALAR_I64, operands, &numbers[result->id]));
      ck_assert_uint_eq(evaluate_form(numbers, affine_form(&analysis, result)),
                        numbers[result->id]);
    }
  }
  arena_free(&kept);
}

// Each value has two paths to the one before, and one more variable than that.
START_TEST(forms_stay_small_in_a_long_chain) {
  Arena kept = {.trap = &trap};
  Text text = {.arena = &kept};
  text_append(&text, "v0 = add(j, a)\n");
  for (int i = 0; i < CHAIN_LENGTH; i++) {
    text_format(&text, "v%d = add(mul(v%d, b), min(v%d, i))\n", i + 1, i, i);
  }
  text_format(&text, "p = neg(v%d)", CHAIN_LENGTH);
  Value *position = analyse(text_string(&text));
  ck_assert_uint_le(affine_form(&analysis, position).count, 32);
  ck_assert_uint_eq(affine_motion(&analysis, VALUES(position)).jumps, I | J);
  arena_free(&kept);
}

void add_tests(TCase *tests) {
  tcase_add_checked_fixture(tests, begin, end);
  tcase_add_loop_test(tests, forms_are_sums_of_distinct_terms, 0, COUNT_OF(FORMS));
  tcase_add_loop_test(tests, motions_say_how_far_a_value_moves, 0, COUNT_OF(MOTIONS));
  tcase_add_test(tests, a_loop_adds_its_counter_and_then_what_it_carries);
  tcase_add_loop_test(tests, indices_are_recovered_from_a_position, 0, COUNT_OF(POSITIONS));
  tcase_add_test(tests, a_dividend_is_recovered_from_both_of_its_parts);
  tcase_add_test(tests, a_form_has_the_value_of_its_code);
  tcase_add_test(tests, forms_stay_small_in_a_long_chain);
}
