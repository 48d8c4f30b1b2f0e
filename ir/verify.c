// What must hold of a module:
//
// - Functions have distinct names. They call functions of the same module and level, in no cycle.
// - Ops, regions and values point back at what holds them, and each value is defined once.
// - A value is used only where it is in scope, as an operand, as a yield or as a size in a type.
// - Every op obeys its type rule, and its parameters and results have the types that it gives.
//   They may own a size that the rule knows, but may not claim one that it does not.
// - Every op and type belongs to its function's level. At the kernel level, entries and what they
//   call are host code, kernels and what they call are device code, and a function may be both.
// - An accumulator is used only by `contribute` and `close`, and not once it is closed.
// - A segfilter is a kernel of its own: it is in no other, and holds none.
// - Tokens are used only as guards. At the source level only asserts give them, and the kernel
//   level has none. At the segop level, an op that may fault has guards, or is #[proved] or
//   #[unchecked].
#include "ir/verify.h"

#include "ir/guards.h"
#include "ir/typing.h"
#include "ir/walk.h"

#include <string.h>

enum {
  MAX_THREADS = 1024
};

typedef enum {
  UNDEFINED,
  IN_SCOPE,
  OUT_OF_SCOPE
} Visibility;

// A function in the call graph.
typedef struct {
  Function *function;
  Ops calls;
  const Op *waiting_on; // A call of it, from a function that is not yet verified.
  size_t waiting_count; // How many such calls there are.
  unsigned sides;       // IN_HOST, IN_DEVICE, both or, if nothing calls it, neither.
} Node;

typedef struct {
  Module *module;
  Arena *scratch;
  Status blame;
  Map nodes;           // By function.
  uint8_t *visibility; // By value id.
  Node *node;          // Of the function being verified.
  const Op *op;        // What errors are about, or null for the function itself.
} Verifier;

static _Noreturn PRINTF_LIKE(2) void fail(const Verifier *verifier, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  const char *message = arena_format_list(verifier->scratch, format, arguments);
  va_end(arguments);
  const Function *function = verifier->node->function;
  const Op *op = verifier->op;
  trap_raise(verifier->module->trap, verifier->blame,
             op ? op->attributes.location : function->attributes.location, "%s: %s",
             op ? op_name(op) : function->name, message);
}

static Level current_level(const Verifier *verifier) {
  return verifier->node->function->level;
}

static const char *describe(const Verifier *verifier, const Value *value) {
  return arena_format(verifier->scratch, "'%s: %s'", value->name ? value->name : "_",
                      value_is_token(value) ? "token"
                                            : type_describe(verifier->scratch, value->type));
}

static void verify_type_level(const Verifier *verifier, Type type) {
  bool is_kernel_level = current_level(verifier) == LEVEL_KERNEL;
  if (type.scalar == SCALAR_PTR && !is_kernel_level) {
    fail(verifier, "only the kernel level has pointers");
  }
  if (type.sizes.count > 0 && is_kernel_level) {
    fail(verifier, "the kernel level has no arrays");
  }
}

static void use(const Verifier *verifier, const Value *value) {
  if (!value || value->id >= verifier->module->value_count) {
    fail(verifier, "it uses a value that is not of this module");
  }
  if (value_is_constant(value)) {
    verify_type_level(verifier, value->type);
  } else if (verifier->visibility[value->id] != IN_SCOPE) {
    bool is_closed = value->type.scalar == SCALAR_ACC;
    fail(verifier, "%s is %s", describe(verifier, value),
         is_closed ? "closed or out of scope" : "not in scope");
  }
}

static void use_data(const Verifier *verifier, const Value *value) {
  use(verifier, value);
  if (value_is_token(value)) {
    fail(verifier, "%s can only be a guard", describe(verifier, value));
  }
}

static void enter_scope(Verifier *verifier, const Value *value) {
  if (value->id >= verifier->module->value_count || verifier->visibility[value->id] != UNDEFINED) {
    fail(verifier, "%s is also defined elsewhere", describe(verifier, value));
  }
  verifier->visibility[value->id] = IN_SCOPE;
}

static void define(Verifier *verifier, const Value *value) {
  verify_type_level(verifier, value->type);
  for (size_t axis = 0; axis < value_rank(value); axis++) {
    const Value *size = value_size(value, axis);
    if (!size) {
      fail(verifier, "%s lacks a size", describe(verifier, value));
    }
    if (value_owns_size(value, axis)) {
      enter_scope(verifier, size);
    }
    use(verifier, size);
    if (size->type.scalar != SCALAR_I64 || value_is_array(size)) {
      fail(verifier, "a size of %s is not an i64", describe(verifier, value));
    }
  }
  enter_scope(verifier, value);
}

static void leave_scope(Verifier *verifier, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    const Value *value = values.at[i];
    verifier->visibility[value->id] = OUT_OF_SCOPE;
    for (size_t axis = 0; axis < value_rank(value); axis++) {
      if (value_owns_size(value, axis)) {
        verifier->visibility[value_size(value, axis)->id] = OUT_OF_SCOPE;
      }
    }
  }
}

static bool has_type(const Value *value, Type type) {
  if (value->type.scalar != type.scalar || value_rank(value) != type.sizes.count) {
    return false;
  }
  for (size_t axis = 0; axis < type.sizes.count; axis++) {
    const Value *size = value_size(value, axis);
    // The results of a broadcast share the sizes that the first one owns.
    bool is_shared =
        value_defined_by(value, OP_BROADCAST) && size == value_size(value->op->results.at[0], axis);
    if (size != type.sizes.at[axis] && !value_owns_size(value, axis) && !is_shared) {
      return false;
    }
  }
  return true;
}

static void verify_types(const Verifier *verifier, Values values, Types types, const char *noun) {
  if (values.count != types.count) {
    fail(verifier, "expected %zu %s, found %zu", types.count, noun, values.count);
  }
  for (size_t i = 0; i < values.count; i++) {
    if (!has_type(values.at[i], types.at[i])) {
      fail(verifier, "%s should have the type %s", describe(verifier, values.at[i]),
           type_describe(verifier->scratch, types.at[i]));
    }
  }
}

static void verify_typing(const Verifier *verifier, const Op *op) {
  Typing typing = type_op(verifier->scratch, op, verifier->blame);
  if (typing.regions.count != op->regions.count) {
    fail(verifier, "expected %zu regions, found %zu", typing.regions.count, op->regions.count);
  }
  for (size_t i = 0; i < op->regions.count; i++) {
    verify_types(verifier, op->regions.at[i]->parameters, typing.regions.at[i].parameters,
                 "parameters");
  }
  verify_types(verifier, op->results, typing.results, "results");
}

static void verify_op_level(const Verifier *verifier, const Op *op) {
  Level level = current_level(verifier);
  if (!op_has_trait(op, level_places(level))) {
    fail(verifier, "the %s level has no such op", level_name(level));
  }
  if (level != LEVEL_KERNEL) {
    return;
  }
  bool is_launch = op->callee && op->callee->threads > 0;
  if ((verifier->node->sides & IN_HOST) && !op_has_trait(op, IN_HOST)) {
    fail(verifier, "only device code can do this, and '%s' runs on the host",
         verifier->node->function->name);
  }
  if ((verifier->node->sides & IN_DEVICE) && (is_launch || !op_has_trait(op, IN_DEVICE))) {
    fail(verifier, "only host code can do this, and '%s' runs on the device",
         verifier->node->function->name);
  }
}

static bool yields_its_maps(const Region *body) {
  Values yields = body->yields;
  FOR_EACH_OP (op, body) {
    if (op->code != OP_SEGMAP || op_has_flag(op, FLAG_TEAM) || yields.count < op->results.count ||
        !values_equal(values_take(&yields, op->results.count), op->results)) {
      return false;
    }
  }
  return yields.count == 0;
}

// Checks what the segop level demands beyond the type rules.
static void verify_segop_form(const Verifier *verifier, const Op *op) {
  Values indices = op_group(op, LABEL_AT);
  for (size_t i = 0; i < indices.count; i++) {
    if (indices.at[i]->type.scalar != SCALAR_I64) {
      fail(verifier, "at the segop level, indices are i64");
    }
  }
  bool selects = op->code == OP_INDEX || op->code == OP_UPDATE;
  if ((selects && indices.count != value_rank(op->operands.at[0])) ||
      (op->code == OP_ARRAY && value_is_array(op->operands.at[0]))) {
    fail(verifier, "at the segop level, it handles single scalars");
  }
  for (const Op *outer = op->parent->parent; outer; outer = outer->parent->parent) {
    bool is_launch = op->code == OP_SEGFILTER || op->code == OP_TOGETHER;
    if (is_launch && (op_is_segop(outer) || outer->code == OP_OPEN)) {
      fail(verifier, "it cannot be inside a segop or an operator");
    }
    if (outer->code == OP_SEGFILTER && op_is_kernel(op)) {
      fail(verifier, "it cannot be inside a segfilter");
    }
  }
  if (op->code == OP_TOGETHER && !yields_its_maps(op->regions.at[0])) {
    fail(verifier, "it holds only plain segmaps, and yields their results in order");
  }
}

// Checks that the condition of a `while` owns each size that the body changes, since it sees what
// the body yields.
static void verify_while_sizes(const Verifier *verifier, const Op *loop) {
  Values tested = loop->regions.at[0]->parameters;
  Values carried = loop_body(loop)->parameters;
  for (size_t i = 0; i < carried.count; i++) {
    for (size_t axis = 0; axis < value_rank(carried.at[i]); axis++) {
      if (value_owns_size(carried.at[i], axis) && !value_owns_size(tested.at[i], axis)) {
        fail(verifier, "the condition fixes a size of %s that the body may change",
             describe(verifier, tested.at[i]));
      }
    }
  }
}

static void verify_operands(const Verifier *verifier, const Op *op) {
  if (op->group_ends[MAX_LABELS] != op->operands.count || (op->callee && op->code != OP_CALL)) {
    fail(verifier, "its operands are malformed");
  }
  for (size_t i = 0; i < op->operands.count; i++) {
    use_data(verifier, op->operands.at[i]);
    bool takes_accumulator = i == 0 && op_uses_accumulator(op);
    if (op->operands.at[i]->type.scalar == SCALAR_ACC && !takes_accumulator) {
      fail(verifier, "an accumulator cannot be passed around");
    }
  }
}

static void verify_guards(const Verifier *verifier, const Op *op) {
  for (size_t i = 0; i < op->guards.count; i++) {
    use(verifier, op->guards.at[i]);
    if (!value_is_token(op->guards.at[i])) {
      fail(verifier, "%s is not a token", describe(verifier, op->guards.at[i]));
    }
  }
  if (current_level(verifier) == LEVEL_SEGOP && op->guards.count == 0 &&
      !op_has_flag(op, FLAG_PROVED | FLAG_UNCHECKED) && op_may_fault(op)) {
    fail(verifier, "it may fault, so it needs guards, #[proved] or #[unchecked]");
  }
}

static void define_token(Verifier *verifier, const Op *op) {
  Level level = current_level(verifier);
  if (level == LEVEL_KERNEL || (level == LEVEL_SOURCE && op->code != OP_ASSERT)) {
    fail(verifier, "at the %s level, it gives no token", level_name(level));
  }
  if (!value_is_token(op->token) || op->token->op != op) {
    fail(verifier, "%s is not linked to it", describe(verifier, op->token));
  }
  enter_scope(verifier, op->token);
}

static void verify_close(Verifier *verifier, const Op *close) {
  const Op *open = value_defined_by(close->operands.at[0], OP_OPEN);
  if (!open || open->parent != close->parent) {
    fail(verifier, "it must be in the region that opens its accumulator");
  }
  leave_scope(verifier, open->results);
}

static void verify_region(Verifier *verifier, const Region *region, const Op *parent);

static void verify_op(Verifier *verifier, const Op *op) {
  verify_op_level(verifier, op);
  verify_operands(verifier, op);
  for (size_t i = 0; i < op->regions.count; i++) {
    verify_region(verifier, op->regions.at[i], op);
  }
  for (size_t i = 0; i < op->results.count; i++) {
    const Value *result = op->results.at[i];
    if (result->kind != VALUE_RESULT || result->op != op || result->position != i) {
      fail(verifier, "%s is not linked to it", describe(verifier, result));
    }
    define(verifier, result);
  }
  verify_typing(verifier, op);
  if (current_level(verifier) == LEVEL_SEGOP) {
    verify_segop_form(verifier, op);
  }
  verify_guards(verifier, op);
  if (op->token) {
    define_token(verifier, op);
  }
  if (op->code == OP_WHILE) {
    verify_while_sizes(verifier, op);
  } else if (op->code == OP_CLOSE) {
    verify_close(verifier, op);
  }
}

static void verify_ops(Verifier *verifier, const Region *region) {
  const Op *previous = NULL;
  FOR_EACH_OP (op, region) {
    verifier->op = op;
    if (op->parent != region || op->previous != previous || (!op->next && region->last != op)) {
      fail(verifier, "it is not linked into its region");
    }
    verify_op(verifier, op);
    previous = op;
  }
  verifier->op = region->parent;
}

static void define_results(Verifier *verifier, const Function *function) {
  for (size_t i = 0; i < function->results.count; i++) {
    define(verifier, function->results.at[i]);
  }
  leave_scope(verifier, function->results);
}

static void verify_region(Verifier *verifier, const Region *region, const Op *parent) {
  if (region->parent != parent || region->function != verifier->node->function) {
    fail(verifier, "a region is not linked to it");
  }
  for (size_t i = 0; i < region->parameters.count; i++) {
    const Value *value = region->parameters.at[i];
    if (value->kind != VALUE_PARAMETER || value->region != region || value->position != i) {
      fail(verifier, "%s is not linked to its region", describe(verifier, value));
    }
    define(verifier, value);
  }
  if (!parent) {
    define_results(verifier, region->function);
  }
  verify_ops(verifier, region);
  for (size_t i = 0; i < region->yields.count; i++) {
    use_data(verifier, region->yields.at[i]);
  }
  FOR_EACH_OP (op, region) {
    leave_scope(verifier, op->results);
    leave_scope(verifier, op->token ? VALUES(op->token) : NO_VALUES);
  }
  leave_scope(verifier, region->parameters);
}

void verify_yields(const Function *function, Arena *scratch, Location location, Status blame) {
  Values yields = function->body->yields;
  Values results = function->results;
  if (yields.count != results.count) {
    trap_raise(scratch->trap, blame, location, "'%s' has %zu result%s, but yields %zu",
               function->name, results.count, results.count == 1 ? "" : "s", yields.count);
  }
  for (size_t i = 0; i < yields.count; i++) {
    const Value *value = yields.at[i];
    if (value->kind == VALUE_STRING || value->kind == VALUE_TYPE ||
        value->type.scalar != results.at[i]->type.scalar ||
        value_rank(value) != value_rank(results.at[i])) {
      trap_raise(scratch->trap, blame, location, "'%s' must yield %s, found %s", function->name,
                 type_describe(scratch, results.at[i]->type), type_describe(scratch, value->type));
    }
  }
}

static void verify_signature(const Verifier *verifier, const Function *function) {
  if (function->threads > 0 && (function->level != LEVEL_KERNEL || function->is_entry)) {
    fail(verifier, "a kernel is a 'fn' of the kernel level");
  }
  if (function->threads > MAX_THREADS) {
    fail(verifier, "a block has at most %d threads", MAX_THREADS);
  }
  if (function->threads > 0 && function->results.count > 0) {
    fail(verifier, "a kernel has no results");
  }
  Values binders = values_concat(verifier->scratch, function->body->parameters, function->results);
  for (size_t i = 0; i < binders.count; i++) {
    if (binders.at[i]->type.scalar == SCALAR_ACC) {
      fail(verifier, "an accumulator cannot be passed around");
    }
    if (value_rank(binders.at[i]) > MAX_SOURCE_RANK) {
      fail(verifier, "an array may have at most %d axes", MAX_SOURCE_RANK);
    }
  }
}

static void verify_function(Verifier *verifier, Node *node) {
  const Function *function = node->function;
  verifier->node = node;
  verifier->op = NULL;
  verify_signature(verifier, function);
  verify_region(verifier, function->body, NULL);
  verify_yields(function, verifier->scratch, function->attributes.location, verifier->blame);
}

static bool record_call(Op *op, void *state) {
  Verifier *verifier = state;
  if (!op->callee) {
    return false;
  }
  verifier->op = op;
  Node *callee = map_get(&verifier->nodes, op->callee);
  if (!callee) {
    fail(verifier, "the function is not in the module");
  }
  if (op->callee->level != current_level(verifier)) {
    fail(verifier, "the function is of the %s level, and its caller of the %s level",
         level_name(op->callee->level), level_name(current_level(verifier)));
  }
  callee->waiting_count++;
  VECTOR_PUSH(verifier->scratch, &verifier->node->calls, op);
  return false;
}

static Node *build_call_graph(Verifier *verifier) {
  size_t count = verifier->module->functions.count;
  Node *nodes = ARENA_ARRAY(verifier->scratch, Node, count);
  Dictionary names = {.map.arena = verifier->scratch};
  for (size_t i = 0; i < count; i++) {
    Function *function = verifier->module->functions.at[i];
    nodes[i].function = function;
    nodes[i].sides = (function->is_entry ? IN_HOST : 0) | (function->threads > 0 ? IN_DEVICE : 0);
    verifier->node = &nodes[i];
    if (!names_add(&names, function->name)) {
      fail(verifier, "two functions have this name");
    }
    map_put(&verifier->nodes, function, &nodes[i]);
  }
  for (size_t i = 0; i < count; i++) {
    verifier->node = &nodes[i];
    walk_region(nodes[i].function->body, record_call, verifier);
  }
  return nodes;
}

// Reports recursion among the functions that could not be verified. Each of those has a caller
// among them, so following callers leads into a cycle.
static void reject_cycles(Verifier *verifier, Node *nodes, size_t count) {
  Node *at = NULL;
  for (size_t i = 0; i < count; i++) {
    for (size_t k = 0; nodes[i].waiting_count > 0 && k < nodes[i].calls.count; k++) {
      at = map_get(&verifier->nodes, nodes[i].calls.at[k]->callee);
      at->waiting_on = nodes[i].calls.at[k];
    }
  }
  if (!at) {
    return;
  }
  for (size_t i = 0; i < count; i++) {
    at = map_get(&verifier->nodes, at->waiting_on->parent->function);
  }
  verifier->op = at->waiting_on;
  fail(verifier, "this call is recursive, which is not allowed");
}

// Callers go before callees, so that a function's sides are known when its turn comes.
void verify_module(Module *module, Arena *scratch, Status blame) {
  Verifier verifier = {.module = module, .scratch = scratch, .blame = blame};
  verifier.nodes.arena = scratch;
  verifier.visibility = ARENA_ARRAY(scratch, uint8_t, module->value_count);
  Node *nodes = build_call_graph(&verifier);
  VECTOR(Node *) ready = {0};
  for (size_t i = 0; i < module->functions.count; i++) {
    if (nodes[i].waiting_count == 0) {
      VECTOR_PUSH(scratch, &ready, &nodes[i]);
    }
  }
  for (size_t i = 0; i < ready.count; i++) {
    Node *caller = ready.at[i];
    verify_function(&verifier, caller);
    for (size_t k = 0; k < caller->calls.count; k++) {
      Node *callee = map_get(&verifier.nodes, caller->calls.at[k]->callee);
      callee->sides |= callee->function->threads > 0 ? 0 : caller->sides;
      if (--callee->waiting_count == 0) {
        VECTOR_PUSH(scratch, &ready, callee);
      }
    }
  }
  reject_cycles(&verifier, nodes, module->functions.count);
}
