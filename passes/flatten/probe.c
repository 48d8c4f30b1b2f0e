// Finds out, ahead of some code, whether a thread would meet large parallel work in it.
//
// Each parallel op has a *load*: the product of its sizes and of those of the ops around it. The
// host tests the loads that it knows. The others take a *probe*, which is a kernel that runs only
// as much of the code as they depend on:
//
//   segmap(n) |i| {                             segmap(n) |i| {
//     length = lengths[i]                         length = lengths[i]
//     for(k) {                           =>       if (length > limit) contribute(is_large; ...)
//       ... segreduce(length) ...                 #[quiet] check(length <= limit)
//     }                                         }
//   }
//
// A load is tested as soon as its sizes are defined, whether or not its op will run. The check then
// ends the thread, so a probe that needs the result of a parallel op only ever runs a small one.
// It ends whenever the program does, since a loop keeps the failures that could stop it.
#include "passes/flatten/flatten.h"

#include "ir/analysis/segops.h"
#include "ir/analysis/size_limits.h"
#include "ir/walk.h"
#include "passes/common/dead.h"

enum {
  // What an element of a sort costs a thread, and a `while` inside an element.
  SORT_STEPS = 4,
  WHILE_ITERATIONS = 16,
  MAX_BOUND_DEPTH = 12, // To which the definition of a size is followed.
};

// Loads stop here, so that the product of two cannot overflow.
#define MAX_LOAD (INT64_C(1) << 31)

typedef struct {
  Values factors;
  Op *op;
} Load;

typedef VECTOR(Load) Loads;

typedef struct {
  Arena *arena;
  Builder *builder;
  Op *kernel;    // Or the branch that holds the code, for a test inside a kernel.
  bool is_exact; // A size counts only where the branches that were around it are taken.
  Values sizes;  // All that are factors so far.
  Loads loads;
  Loads copies; // Those of the arrays that a thread would copy in order to update them.
} Probe;

// What is tested in place of a size. One that cannot exceed another that is tested anyway needs no
// test of its own, which spares a probe the loops and filters that only make an array shorter.
static Value *tested_size(Probe *probe, Value *size) {
  // Branches that were taken apart have left these.
  if (!probe->is_exact && value_defined_by(size, OP_SELECT) &&
      value_is_integer(size->op->operands.at[2], 0)) {
    return tested_size(probe, size->op->operands.at[1]);
  }
  for (size_t i = 0; i < probe->sizes.count && size->kind != VALUE_LITERAL; i++) {
    if (is_limited_by(probe->arena, probe->kernel, size, probe->sizes.at[i])) {
      return probe->sizes.at[i];
    }
  }
  Value *first = first_size_if_greatest(probe->arena, probe->kernel, size);
  if (first) {
    return tested_size(probe, first);
  }
  VECTOR_PUSH(probe->arena, &probe->sizes, size);
  return size;
}

// The most that a factor can be, as far as literals tell.
static int64_t literal_bound(const Value *factor, int depth) {
  const Op *op = factor->op;
  if (factor->kind == VALUE_LITERAL) {
    return (uint64_t)value_integer(factor) < MAX_LOAD ? value_integer(factor) : MAX_LOAD;
  }
  if (counter_limit(factor)) {
    return literal_bound(counter_limit(factor), depth + 1);
  }
  if (!op || depth > MAX_BOUND_DEPTH ||
      (op->code != OP_ADD && op->code != OP_MIN && op->code != OP_MAX)) {
    return MAX_LOAD;
  }
  int64_t left = literal_bound(op->operands.at[0], depth + 1);
  int64_t right = literal_bound(op->operands.at[1], depth + 1);
  if (op->code == OP_ADD) {
    return left + right < MAX_LOAD ? left + right : MAX_LOAD;
  }
  return (left < right) == (op->code == OP_MIN) ? left : right;
}

// Work that is always little is not worth the code of a second version.
static void drop_small_loads(const Flattener *flattener, Probe *probe, WorkQuery query) {
  int64_t known = query.limit ? limit_for_few_segments(flattener, query.limit) : -1;
  int64_t probed = query.probed_limit ? limit_for_few_segments(flattener, query.probed_limit) : -1;
  size_t kept = 0;
  for (size_t i = 0; i < probe->loads.count; i++) {
    Values factors = probe->loads.at[i].factors;
    int64_t most = 1;
    for (size_t k = 0; k < factors.count && most < MAX_LOAD; k++) {
      most *= literal_bound(factors.at[k], 0);
    }
    if (most > (any_is_inside_op(factors, probe->kernel) ? probed : known)) {
      probe->loads.at[kept++] = probe->loads.at[i];
    }
  }
  probe->loads.count = kept;
}

// Finding the loads.

static Values with_sizes(Probe *probe, Values factors, Values sizes) {
  factors = values_copy(probe->arena, factors);
  for (size_t i = 0; i < sizes.count; i++) {
    VECTOR_PUSH(probe->arena, &factors, tested_size(probe, sizes.at[i]));
  }
  return factors;
}

static void add_load(Probe *probe, Loads *loads, Load load) {
  for (size_t i = 0; i < loads->count; i++) {
    if (values_equal(loads->at[i].factors, load.factors)) {
      return;
    }
  }
  VECTOR_PUSH(probe->arena, loads, load);
}

// How often the op repeats its work. Flattening does not shorten a segment's own loops, so a loop
// counts only inside an element.
static Value *repetitions(const Probe *probe, const Op *op, bool is_in_element) {
  if (op_is_ordering(op)) {
    return literal_i64(probe->builder, SORT_STEPS);
  }
  if (!op_is_loop(op) || !is_in_element) {
    return NULL;
  }
  return op->code == OP_FOR ? op->operands.at[0] : literal_i64(probe->builder, WHILE_ITERATIONS);
}

static void find_loads(Probe *probe, const Region *region, Values outer) {
  FOR_EACH_OP (op, region) {
    if (is_marked_sequential(op)) {
      continue;
    }
    Values copied = copied_sizes(op, probe->kernel);
    if (copied.count > 0) {
      add_load(probe, &probe->copies, (Load){with_sizes(probe, outer, copied), op});
    }
    Values sizes = op_is_segop(op) ? op_inputs(op) : parallel_sizes(op);
    Values factors = op_has_flag(op, FLAG_RAGGED) ? outer : with_sizes(probe, outer, sizes);
    Value *count = repetitions(probe, op, outer.count > 0);
    if (count) {
      factors = values_concat(probe->arena, factors, VALUES(count));
    }
    if (factors.count > outer.count) {
      add_load(probe, &probe->loads, (Load){factors, op});
    }
    for (size_t i = 0; i < op->regions.count; i++) {
      if (op->regions.at[i] != op_operator(op)) {
        find_loads(probe, op->regions.at[i], factors);
      }
    }
  }
}

static bool defines_any(const Op *op, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    if (value_binder(values.at[i])->op == op) {
      return true;
    }
  }
  return false;
}

static bool has_parameter_among(const Region *region, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    if (value_binder(values.at[i])->region == region) {
      return true;
    }
  }
  return false;
}

// The first op of the kernel before which all the load's factors are defined.
static Op *earliest_place(const Probe *probe, Load load) {
  Op *op = load.op;
  for (;;) {
    while (op->previous && !defines_any(op->previous, load.factors)) {
      op = op->previous;
    }
    Op *around = op->parent->parent;
    if (op->previous || around == probe->kernel || has_parameter_among(op->parent, load.factors)) {
      return op;
    }
    op = around;
  }
}

// Testing them.

static Value *emit_load(Builder *builder, Values factors) {
  Value *load = literal_i64(builder, 1);
  for (size_t i = 0; i < factors.count; i++) {
    Value *factor = emit_cast(builder, factors.at[i], SCALAR_I64);
    if (factors.count > 1) {
      factor =
          emit_immediate(builder, OP_MIN, emit_immediate(builder, OP_MAX, factor, 0), MAX_LOAD);
    }
    load =
        i > 0 ? emit_immediate(builder, OP_MIN, emit_mul(builder, load, factor), MAX_LOAD) : factor;
  }
  return load;
}

static Value *emit_known_loads_fit(const Probe *probe, Value *limit) {
  Builder *builder = probe->builder;
  Value *most = NULL;
  for (size_t i = 0; i < probe->loads.count; i++) {
    Values factors = probe->loads.at[i].factors;
    if (!any_is_inside_op(factors, probe->kernel)) {
      Value *load = emit_load(builder, factors);
      most = most ? emit_binary(builder, OP_MAX, most, load) : load;
    }
  }
  return most ? emit_binary(builder, OP_LE, most, limit) : literal_bool(builder, true);
}

// Whether the loads fit even with every size at its limit, so that no probe need look.
static Value *emit_limits_fit(const Probe *probe, Value *limit) {
  Probe at_limits = *probe;
  at_limits.loads = (Loads){0};
  for (size_t i = 0; i < probe->loads.count; i++) {
    Values factors = values_copy(probe->arena, probe->loads.at[i].factors);
    for (size_t k = 0; k < factors.count; k++) {
      factors.at[k] = emit_size_limit(probe->builder, probe->arena, probe->kernel, factors.at[k]);
      if (!factors.at[k]) {
        return literal_bool(probe->builder, false);
      }
    }
    add_load(&at_limits, &at_limits.loads, (Load){factors, probe->loads.at[i].op});
  }
  return emit_known_loads_fit(&at_limits, limit);
}

// Adds the ops that the probe is there for to `roots`.
static void insert_test(const Probe *probe, Load load, Value *most, Value *is_large, Ops *roots) {
  Builder builder = builder_before(probe->builder->module, earliest_place(probe, load));
  Value *fits = emit_binary(&builder, OP_LE, emit_load(&builder, load.factors), most);
  Op *branch = if_begin(&builder, emit_unary(&builder, OP_NOT, fits));
  emit_contribute(&builder, is_large, VALUES(literal_i64(&builder, 0)),
                  VALUES(literal_bool(&builder, true)));
  VECTOR_PUSH(probe->arena, roots, builder_previous(&builder));
  if_end_void(&builder, branch);
  if (op_is_segop(probe->kernel)) {
    Op *leave = emit_check(&builder, fits, NO_VALUES);
    leave->attributes.flags |= FLAG_QUIET;
    VECTOR_PUSH(probe->arena, roots, leave);
  }
}

// Emits the probe's code, with tests of its loads: all of them, or those that only it knows.
static Value *emit_probed_loads_fit(const Probe *probe, Value *most, bool tests_all) {
  Builder *builder = probe->builder;
  Value *no = emit(builder, OP_ARRAY, VALUES(literal_bool(builder, false)));
  Value *is_large = emit_open(builder, VALUES(no), 1);
  op_insert(probe->kernel, builder->region, NULL);
  Ops roots = {0};
  for (size_t i = 0; i < probe->loads.count; i++) {
    if (tests_all || any_is_inside_op(probe->loads.at[i].factors, probe->kernel)) {
      insert_test(probe, probe->loads.at[i], most, is_large, &roots);
    }
  }
  slice_body(probe->kernel, roots, probe->arena);
  Value *answer = emit_close(builder, is_large).at[0];
  return emit_unary(builder, OP_NOT, emit_index(builder, answer, VALUES(literal_i64(builder, 0))));
}

// The whole.

// A kernel with all the code that the query is about.
static Op *emit_unsliced(Flattener *flattener, WorkQuery query) {
  Builder *builder = flattener->builder;
  Value *count = flattener->segments->count;
  count = query.stride ? emit_binary(builder, OP_DIV, count, query.stride) : count;
  Op *kernel = segmap_begin(builder, VALUES(count));
  Value *segment = builder->region->parameters.at[0];
  segment = query.stride ? emit_mul(builder, segment, query.stride) : segment;
  NestPoint *point = segment_begin(flattener, segment);
  if (!query.op) {
    point_inline(point, flattener->plan->root->regions.at[0], VALUES(segment));
  } else if (op_is_segop(query.op)) {
    point_values(point, op_plan(flattener->plan, query.op)->free);
    Values sizes = point_values(point, op_inputs(query.op));
    Values indices = ragged_map_begin(flattener, sizes, literal_bool(builder, true));
    point_inline(point, query.op->regions.at[0], indices);
    body_end(builder, NO_VALUES);
  } else {
    point_run(point, (Ops){&query.op, 1, 0});
  }
  body_end(builder, NO_VALUES);
  return kernel;
}

static bool any_load_is_inside(const Probe *probe, const Op *op) {
  for (size_t i = 0; i < probe->loads.count; i++) {
    if (any_is_inside_op(probe->loads.at[i].factors, op)) {
      return true;
    }
  }
  return false;
}

// A thread that runs a single loop updates its arrays where they are stored, but a probe cannot.
static void add_copies(Probe *probe, const Op *op) {
  const Op *last = probe->kernel->regions.at[0]->last;
  bool is_in_place = op && op_is_loop(op) && !any_load_is_inside(probe, last);
  for (size_t i = 0; i < probe->copies.count && !is_in_place; i++) {
    add_load(probe, &probe->loads, probe->copies.at[i]);
  }
}

Value *emit_work_is_small(Flattener *flattener, WorkQuery query) {
  Builder *builder = flattener->builder;
  Probe probe = {flattener->arena, builder, .kernel = emit_unsliced(flattener, query)};
  find_loads(&probe, probe.kernel->regions.at[0], NO_VALUES);
  add_copies(&probe, query.op);
  drop_small_loads(flattener, &probe, query);
  op_remove(probe.kernel);
  if (!any_load_is_inside(&probe, probe.kernel)) {
    return probe.loads.count > 0 ? emit_known_loads_fit(&probe, emit_limit(flattener, query.limit))
                                 : literal_bool(builder, true);
  }
  if (!query.probed_limit) {
    return literal_bool(builder, false);
  }
  Value *limit = emit_limit(flattener, query.probed_limit);
  Value *is_certain = emit_limits_fit(&probe, limit);
  Value *is_open = emit_binary(builder, OP_AND, emit_known_loads_fit(&probe, limit),
                               emit_unary(builder, OP_NOT, is_certain));
  Op *branch = if_begin(builder, is_open);
  if_else(builder, branch, VALUES(emit_probed_loads_fit(&probe, limit, false)));
  return body_end(builder, VALUES(is_certain)).at[0];
}

// No check can end this test early, so it must not hold parallel work itself.
Value *emit_region_is_small(Flattener *flattener, const Region *region, Values arguments,
                            Value *most) {
  Builder *builder = flattener->builder;
  if (!region_holds_parallel_work(region, flattener->plan->root)) {
    return literal_bool(builder, true);
  }
  Probe probe = {flattener->arena, builder, if_begin(builder, literal_bool(builder, true)),
                 .is_exact = true};
  point_inline(flattener->point, region, arguments);
  if_end_void(builder, probe.kernel);
  find_loads(&probe, probe.kernel->regions.at[0], NO_VALUES);
  add_copies(&probe, NULL);
  op_remove(probe.kernel);
  Value *is_small = emit_probed_loads_fit(&probe, most, true);
  return region_holds_parallel_work(probe.kernel->regions.at[0], probe.kernel) ? NULL : is_small;
}
