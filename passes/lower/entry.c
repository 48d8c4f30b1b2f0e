// The `lower` pass: gives an entry the flat signature of include/heddle/abi.h, and lowers its body.
//
//   entry main(xs: [n]i32) -> [n]i32 {        entry main(buffer, address, n, stride) -> ... {
//     ys = segmap(n) |i| { ... }                out, p = allocate(n; type: i32)
//     yield ys                                  main_launch_1(n, address, stride, p)
//   }                                           release(buffer)
//                                               yield out, p, n
//                                             }
#include "ir/guards.h"
#include "ir/places.h"
#include "ir/specialization.h"
#include "ir/walk.h"
#include "passes/lower/lower.h"
#include "passes/passes.h"

static Values add_words(Lowering *host, Function *entry, Scalar scalar, size_t count) {
  Values words = NO_VALUES;
  for (size_t i = 0; i < count; i++) {
    VECTOR_PUSH(host->arena, &words,
                function_add_parameter(host->builder, entry, scalar_type(scalar)));
  }
  return words;
}

// Tests of strides and alignment fold when these are spelled as what the variant's key says.
static Array with_layout(Builder *builder, Array array, ArgumentLayout layout) {
  if (layout == LAYOUT_STRIDED) {
    return array;
  }
  Pointer first = {array.address, .scalar = array.scalar};
  if (layout == LAYOUT_ALIGNED) {
    Value *bits = round_down(builder, bitcast(builder, first.address, SCALAR_U64), ALIGNMENT_BYTES);
    first.address = bitcast(builder, bits, SCALAR_PTR);
  }
  Array dense = array_dense(builder, first, array.sizes);
  dense.buffer = array.buffer;
  return dense;
}

static void bind_argument(Lowering *host, Function *entry, Value *parameter) {
  if (!value_is_array(parameter)) {
    Value *word = add_words(host, entry, parameter->type.scalar, 1).at[0];
    word->name = parameter->name;
    bind_scalar(host, parameter, word);
    return;
  }
  Values pointers = add_words(host, entry, SCALAR_PTR, 2);
  Array array = {
      .scalar = parameter->type.scalar, .buffer = pointers.at[0], .address = pointers.at[1]};
  array.address->name = parameter->name;
  array.sizes = add_words(host, entry, SCALAR_I64, value_rank(parameter));
  array.strides = add_words(host, entry, SCALAR_I64, value_rank(parameter));
  bind_array(host, parameter, with_layout(host->builder, array, argument_layout(entry, parameter)));
}

// A result is dense, and shares its storage with nothing: not an argument, nor another result.
static Array own_result(Lowering *host, Value *result) {
  Builder *builder = host->builder;
  Array array = lowered_array(host, result);
  Value *is_unique = emit_unary(builder, OP_IS_UNIQUE, array.buffer);
  Value *is_ready = emit_and(builder, is_unique, array_is_dense(builder, array));
  Array owned = reuse_or_copy(host, is_ready, result, array);
  release_array(host, array);
  return owned;
}

static Values result_words(Lowering *host, const Region *body) {
  Values words = NO_VALUES;
  retain_yields(host, body);
  for (size_t i = 0; i < body->yields.count; i++) {
    Value *result = body->yields.at[i];
    if (value_is_array(result)) {
      Array array = own_result(host, result);
      values_append(host->arena, &words, VALUES(array.buffer, array.address));
      values_append(host->arena, &words, array.sizes);
    } else {
      VECTOR_PUSH(host->arena, &words, lowered(host, result));
    }
  }
  return words;
}

static bool is_known_to_host(const Value *count) {
  const Region *region = value_region(count);
  while (region && region->parent && region->parent->code == OP_IF) {
    region = region->parent->parent;
  }
  return !region || !region->parent;
}

// Whether the op might hang or fault on what a failed call has left in an array. A count that the
// host knows is sound, since the host hears of any failure when it reads an element.
static bool trusts_elements(Op *op, void *state) {
  (void)state;
  if (!op_trusts_operands(op)) {
    return false;
  }
  if (op->code == OP_WHILE || op->code == OP_CALL ||
      (op_has_flag(op, FLAG_UNCHECKED) && op_may_fault(op))) {
    return true;
  }
  Values counts = op_counts(op);
  for (size_t i = 0; i < counts.count; i++) {
    if (!is_known_to_host(counts.at[i])) {
      return true;
    }
  }
  return false;
}

static void lower_entry(LowerPass *pass, Pass *caller, Function *function) {
  pass->last = (KernelOrigin){.entry = function->name};
  const Region *body = function->body;
  function->body = ARENA_NEW(&pass->module->arena, Region);
  function->body->function = function;
  function->results = NO_VALUES;
  Builder builder = builder_at_end(pass->module, function->body);
  HostCode *code = host_code_begin(pass, caller->scratch, builder);
  Lowering *host = code->lowering;
  host->builder->attributes.location = function->attributes.location;

  for (size_t i = 0; i < body->parameters.count; i++) {
    bind_argument(host, function, body->parameters.at[i]);
  }
  if (walk_region(body, trusts_elements, NULL)) {
    emit(host->builder, OP_AWAIT_ARGUMENTS, NO_VALUES);
  }
  lower_ops(host, body);
  Values words = result_words(host, body);
  for (size_t i = 0; i < words.count; i++) {
    function_add_result(host->builder, function, words.at[i]->type);
  }
  region_end(host->builder, words);
  share_kernels(pass, function, NULL);
  module_free(&pass->workshop);
  for (size_t i = 0; i < code->missed.count; i++) {
    pass_remark(caller, REMARK_MISSED, code->missed.at[i].location, "%s",
                code->missed.at[i].message);
  }
}

static void lower_module(LowerPass *pass, const void *data) {
  Pass *caller = *(Pass *const *)data;
  Module *module = pass->module;
  reserve_names(pass, module);
  VECTOR(Function *) entries = {0};
  for (size_t i = 0; i < module->functions.count; i++) {
    Function *function = module->functions.at[i];
    if (function->level != LEVEL_SEGOP) {
      continue;
    }
    // From here on no op moves ahead of another that it may rely on.
    erase_guards(function->body);
    function->level = LEVEL_KERNEL;
    // The hazards may have been found in code that has since been removed. A launcher must depend
    // only on what its digest covers, so they are found again.
    function->hazards = 0;
    // Other functions that survive inlining work on scalars, and are the same at both levels.
    if (function->is_entry) {
      VECTOR_PUSH(pass->arena, &entries, function);
    }
  }
  for (size_t i = 0; i < entries.count; i++) {
    lower_entry(pass, caller, entries.at[i]);
    arena_free(caller->scratch);
  }
}

// Entries share kernels, so the first call of this lowers every function.
void pass_lower(Pass *pass, Function *function) {
  run_lowering(function->module, pass->settings, lower_module, (const void *)&pass);
}

typedef struct {
  LowerPass pass;
  void (*work)(LowerPass *pass, const void *data);
  const void *data;
} LoweringRun;

static void do_lowering(void *data) {
  LoweringRun *run = data;
  run->work(&run->pass, run->data);
}

void run_lowering(Module *module, const Settings *settings,
                  void (*work)(LowerPass *pass, const void *data), const void *data) {
  Trap *trap = module->trap;
  Arena arena = {.trap = trap};
  LoweringRun run = {{module, settings, &arena, .simplifier_scratch.trap = trap}, work, data};
  LowerPass *pass = &run.pass;
  pass->names = pass->launchers = pass->kernels = (Dictionary){.map.arena = &arena};
  pass->callee_digests = pass->callees = pass->outlined_callees = (Map){.arena = &arena};
  module_init(&pass->workshop, trap);
  Status status = trap_run(trap, do_lowering, &run);
  module_free(&pass->workshop);
  arena_free(&pass->simplifier_scratch);
  arena_free(&arena);
  if (status != STATUS_OK) {
    trap->location = location_at_call(trap->location, pass->places);
    trap_raise_again(trap);
  }
}
