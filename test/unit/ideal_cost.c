// The interpreter's counts of work and depth, and the bound that the generator makes of them.
#include "frontend/parse.h"
#include "test/unit/harness/harness.h"
#include "tools/generate/span.h"

#include <string.h>

static const char functions[] =
    "fn sum(xs: [n]i64) -> i64 { yield reduce(xs; init: 0) |a, b| { yield add(a, b) } }\n"
    "entry main(n: i64) -> i64 { xs = iota(n)\n";

typedef struct {
  const char *body;
  IdealCost cost;
} Case;

// Each is run with n = 1,000, for which a tree has 10 levels. The iota adds 1 to the work and the
// depth, and so does each call of `sum`, whose reduction has work 2n and depth 1 + 10.
static const Case cases[] = {
    {"yield mul(add(n, 1), n)", {3, 3, 0, 0, 0}},
    {"ys = map(xs) |x| { yield mul(add(x, 1), x) } yield n", {3001, 4, 1, 0, 1000}},
    {"yield sum(xs)", {2002, 13, 1, 0, 1000}},
    {"ys = scan(xs; init: 0) |a, b| { yield sub(add(a, b), 0) } yield n", {3001, 22, 1, 0, 1000}},
    {"ys = filter(xs) |x| { yield lt(x, 7) } yield n", {2008, 13, 1, 0, 1007}},
    {"ys = sort(xs) yield n", {10001, 11, 0, 1, 10000}},
    {"ys = hist(xs; at: xs; values: xs; init: 0) |a, b| { yield add(a, b) } yield n",
     {2001, 12, 1, 0, 1000}},
    {"ys = copy(slice(xs; start: 100)) yield n", {902, 3, 1, 0, 900}},
    {"yield sum(slice(opaque(copy(xs)); stop: 8))", {1020, 10, 2, 0, 8}},
    // Iterations add up, and a branch costs only the arm that runs.
    {"yield for(3; init: 0) |_, t| { yield add(t, sum(xs)) }", {6008, 41, 3, 0, 1000}},
    {"yield if(lt(n, 5)) { yield sum(xs) } else { yield n }", {3, 3, 0, 0, 0}},
    // The element that runs its loop twice is the deepest.
    {"ys = map(iota(3)) |i| { yield for(i; init: 0) |_, t| { yield sum(xs) } } yield n",
     {6011, 28, 3, 0, 1000}},
    // Elements that take different arms are as deep as one, and take the steps of both.
    {"ys = map(iota(4)) |i| { yield if(lt(i, 2)) { yield sum(xs) } else { yield sum(xs) } } yield "
     "n",
     {8018, 17, 3, 0, 1000}},
    // A view costs nothing until a loop carries it.
    {"ys = for(2; init: xs) |_, zs| { yield coerce(slice(zs; step: -1); shape: n) } yield n",
     {2006, 8, 2, 0, 1000}},
    // An operator's depth is multiplied by the levels, and its steps are not.
    {"ys = reduce(full(xs; shape: 3); init: xs) |p, q| { "
     "yield map(p, q) |a, b| { yield min(a, b) } } yield n",
     {6005, 7, 2, 0, 1000}},
    {"ys = #[sequential] map(iota(2)) |_| { yield sum(xs) } yield n", {4006, 4006, 0, 0, 0}},
    {"ys = #[sequential_outer] map(iota(2)) |_| { yield sum(xs) } yield n", {4006, 28, 2, 0, 1000}},
    {"ys = #[sequential_inner] map(iota(2)) |_| { yield sum(xs) } yield n", {4006, 2004, 1, 0, 2}},
};

static IdealCost cost_of(const char *body, int64_t size) {
  Trap trap = {0};
  Module module;
  module_init(&module, &trap);
  const char *text = arena_format(&module.arena, "%s%s }", functions, body);
  parse_hed(&module, &module.arena, "test.hed", text, strlen(text));
  HostValue argument = {.scalar = SCALAR_I64, .data = &size};
  HostValue result = {0};
  IdealCost cost =
      interpret_and_count(&module.arena, module_find_function(&module, "main"), &argument, &result);
  module_free(&module);
  return cost;
}

START_TEST(counts_exactly) {
  IdealCost cost = cost_of(cases[_i].body, 1000);
  ck_assert_uint_eq(cost.work, cases[_i].cost.work);
  ck_assert_uint_eq(cost.depth, cases[_i].cost.depth);
  ck_assert_uint_eq(cost.steps, cases[_i].cost.steps);
  ck_assert_uint_eq(cost.sorts, cases[_i].cost.sorts);
  ck_assert_uint_eq(cost.widest, cases[_i].cost.widest);
}
END_TEST

START_TEST(only_a_long_parallel_row_is_decisive) {
  ck_assert(span_is_decisive(cost_of("yield sum(xs)", 65536)));
  ck_assert(!span_is_decisive(cost_of("yield sum(xs)", 1000)));
  ck_assert(!span_is_decisive(cost_of("yield #[sequential] sum(xs)", 65536)));
}
END_TEST

void add_tests(TCase *tests) {
  tcase_add_loop_test(tests, counts_exactly, 0, COUNT_OF(cases));
  tcase_add_test(tests, only_a_long_parallel_row_is_decisive);
}
