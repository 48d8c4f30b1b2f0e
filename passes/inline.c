// Replaces calls by the code that they call, so that later passes see whole nests. What a call
// checks of its function's signature becomes `coerce`.
//
//   fn dot(xs: [n]f32, ys: [n]f32) -> f32 {...}
//
//   r = dot(a, b)        =>        c = coerce(b; shape: size of a; name: "dot")
//                                  r = ... a ... c ...
//
// Only a function with no array anywhere in it can stay a call: one marked #[noinline], or one
// whose copies would swell the program. Even those are inlined where an operator hands them 16-bit
// floats, since they may be its sum, which widen-sums has to see.
#include "ir/limits.h"
#include "ir/rewrite.h"
#include "ir/walk.h"
#include "passes/passes.h"

enum {
  // A function is large from this many ops, and called often when its copies add this many.
  LARGE_FUNCTION_OPS = 64,
  MAX_ADDED_OPS = 1024,
};

typedef struct {
  size_t calls;    // In the function being rewritten, and in all that it reaches.
  size_t op_count; // Once its own calls are inlined.
  bool has_arrays;
  bool is_measured;
} CalleeCost;

typedef struct {
  Arena *scratch;
  Map callees;       // From Function to CalleeCost.
  size_t forced_ops; // How many ops have been inlined only for the sake of widen-sums.
} Inliner;

static bool count_call(Op *op, void *state) {
  Inliner *inliner = state;
  if (!op->callee) {
    return false;
  }
  CalleeCost *callee = map_get(&inliner->callees, op->callee);
  if (!callee) {
    callee = ARENA_NEW(inliner->scratch, CalleeCost);
    map_put(&inliner->callees, op->callee, callee);
    walk_region(op->callee->body, count_call, inliner);
  }
  callee->calls++;
  return false;
}

static bool stays_a_call(const Function *function, const CalleeCost *callee) {
  if (must_be_inlined(function, callee->has_arrays)) {
    return false;
  }
  bool swells = callee->op_count >= LARGE_FUNCTION_OPS &&
                callee->op_count * (callee->calls - 1) >= MAX_ADDED_OPS;
  return swells || (function->attributes.flags & FLAG_NOINLINE);
}

static const CalleeCost *measure(Inliner *inliner, const Function *function);

typedef struct {
  Inliner *inliner;
  CalleeCost *total;
} CalleeMeasurement;

static bool measure_op(Op *op, void *state) {
  CalleeMeasurement *measurement = state;
  CalleeCost *total = measurement->total;
  total->op_count++;
  total->has_arrays |= values_contain_array(op->results);
  if (op->callee) {
    const CalleeCost *inner = measure(measurement->inliner, op->callee);
    total->has_arrays |= inner->has_arrays;
    total->op_count += stays_a_call(op->callee, inner) ? 0 : inner->op_count;
  }
  return false;
}

static const CalleeCost *measure(Inliner *inliner, const Function *function) {
  CalleeCost *callee = map_get(&inliner->callees, function);
  if (!callee->is_measured) {
    callee->is_measured = true;
    callee->has_arrays = values_contain_array(function->body->parameters);
    walk_region(function->body, measure_op, &(CalleeMeasurement){inliner, callee});
  }
  return callee;
}

// Binds a parameter or a declared result to a value, and returns that value in the declared sizes.
static Value *bind_declared(Rewriter *rewriter, const Op *call, Value *declared, Value *value) {
  rewrite_bind(rewriter, declared, value);
  Values shape = rewritten_all(rewriter, declared->type.sizes);
  if (!values_equal(shape, value->type.sizes)) {
    Builder *builder = rewriter->builder;
    Op *coerce = op_begin(builder, OP_COERCE, VALUES(value));
    op_add(builder->module, coerce, LABEL_SHAPE, shape);
    op_add(builder->module, coerce, LABEL_NAME, VALUES(literal_string(builder, op_name(call))));
    value = op_end(builder, coerce).at[0];
    rewrite_bind(rewriter, declared, value);
  }
  return value;
}

// A call's #[sequential] and the like apply to the ops that replace it, which follow `previous`.
static void pass_on_schedule(const Builder *builder, const Op *call, Op *previous) {
  unsigned flags = call->attributes.flags & SCHEDULE_FLAGS;
  if (flags == 0) {
    return;
  }
  for (Op *op = previous ? previous->next : builder->region->first; op; op = op->next) {
    if (op_has_trait(op, TRAIT_PARALLEL)) {
      op->attributes.flags |= flags;
    }
  }
}

static bool is_in_operator(const Region *region) {
  while (region->parent && region != op_operator(region->parent)) {
    region = region->parent->parent;
  }
  return region->parent != NULL;
}

static bool takes_halves(const Op *call) {
  for (size_t i = 0; i < call->operands.count; i++) {
    if (scalar_is_half(call->operands.at[i]->type.scalar)) {
      return true;
    }
  }
  return false;
}

static bool should_inline(Inliner *inliner, const Builder *builder, const Op *call) {
  const CalleeCost *callee = measure(inliner, call->callee);
  if (!stays_a_call(call->callee, callee)) {
    return true;
  }
  if (!takes_halves(call) || !is_in_operator(builder->region)) {
    return false;
  }
  inliner->forced_ops += callee->op_count;
  return inliner->forced_ops <= MAX_INLINED_OPS;
}

static bool inline_call(Rewriter *rewriter, Op *op) {
  const Function *function = op->callee;
  if (!function || !should_inline(rewriter->state, rewriter->builder, op)) {
    return false;
  }
  Op *previous = rewriter->builder->region->last;
  Values arguments = rewritten_all(rewriter, op_inputs(op));
  for (size_t i = 0; i < arguments.count; i++) {
    bind_declared(rewriter, op, function->body->parameters.at[i], arguments.at[i]);
  }
  Values results = rewrite_ops(rewriter, function->body);
  for (size_t i = 0; i < results.count; i++) {
    results.at[i] = bind_declared(rewriter, op, function->results.at[i], results.at[i]);
  }
  rewrite_bind_all(rewriter, op->results, results);
  pass_on_schedule(rewriter->builder, op, previous);
  return true;
}

// Such a function needs no rewriting: each entry inlines it, calls and all, and then it is dropped.
static bool is_always_inlined(const Function *function) {
  if (function->is_entry || !values_contain_array(function->body->parameters)) {
    return false;
  }
  const Module *module = function->module;
  for (size_t i = module->functions.count; i-- > 0;) {
    if (module->functions.at[i]->is_entry) {
      return true;
    }
  }
  return false;
}

void pass_inline(Pass *pass, Function *function) {
  if (is_always_inlined(function)) {
    return;
  }
  Inliner inliner = {.scratch = pass->scratch, .callees.arena = pass->scratch};
  walk_region(function->body, count_call, &inliner);
  if (inliner.callees.count > 0) {
    rewrite_function(pass->module, function, pass->scratch, inline_call, &inliner);
  }
}
