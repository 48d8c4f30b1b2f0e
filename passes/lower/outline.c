// Gives each parallel op a *launcher*: a function of host code that chooses among the op's
// algorithms and launches their kernels. Equal ops share one.
//
//   ys = segmap(n) |i| { ... xs ... }        ys_buffer, ys = allocate(n; type: f32)
//                                      =>    main_launch_1(n, xs, stride, ys)
//   zs = segmap(n) |i| { ... ws ... }        zs_buffer, zs = allocate(n; type: f32)
//                                            main_launch_1(n, ws, ws_stride, zs)
//
// The op is first *outlined*: copied to a module of its own, the workshop, together with what host
// code knows of the values that it uses. That is which of their words are literals, which are one
// value, which low bits are 0, and which arrays are packed. All of that shapes the kernels, so two
// ops are equal if their outlines are, apart from names and places.
//
// A new outline is lowered in the workshop, and only the finished code is copied back. Under the
// JIT one that is in a branch is kept as it is, until lower_outline is called at its first launch.
//
// A team version runs only if its arrays fit in shared memory. The host function that says so is
// the team's *test*. It is outlined and shared in the same way, but is always lowered at once.
#include "passes/lower/lower.h"

#include "ir/analysis/segops.h"
#include "ir/copy.h"
#include "ir/guards.h"
#include "ir/modest.h"
#include "ir/places.h"
#include "ir/verify.h"
#include "ir/walk.h"
#include "kernels/contraction/contraction.h"
#include "kernels/ragged/ragged.h"
#include "kernels/team/team.h"
#include "kernels/thread/accumulate.h"

enum {
  // A launcher with more parameters is never left for later. A kernel of it may have too many, and
  // a variant has to find that out before a call has begun.
  MAX_LATE_PARAMETERS = 256,
  // The checks that the algorithms add have no more values in their messages.
  MAX_ADDED_SITE_VALUES = 3,
};

// Outlining.

typedef struct {
  LowerPass *pass;
  Lowering *host;
  // For the test of a team: the branch that is being built, before which the test will run.
  Op *branch;
  Ops ops;
  Values free_values;
  Map seen; // Those, and the accumulators.

  Builder builder; // In the signature.
  Map words;       // What each host value is there.
  Values yields;
  Values arguments;
} Outliner;

static void add_free_values(Outliner *outliner, Values values);

static void add_op(Outliner *outliner, Op *op) {
  add_free_values(outliner, op_free_values(outliner->seen.arena, op));
  VECTOR_PUSH(outliner->seen.arena, &outliner->ops, op);
}

static void add_free_values(Outliner *outliner, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    Value *value = values.at[i];
    if (value_is_constant(value) || !set_add(&outliner->seen, value)) {
      continue;
    }
    if (value->type.scalar == SCALAR_ACC) {
      add_op(outliner, accumulator_scope(value));
    } else {
      add_free_values(outliner, value->type.sizes);
      VECTOR_PUSH(outliner->seen.arena, &outliner->free_values, value);
    }
  }
}

// Moves the ops that compute a value out of the first arm of a branch that is being built, to just
// before the branch. Returns false if one of them cannot run there.
static bool hoist_out_of(Op *branch, Value *value) {
  if (!value_is_inside(value, branch->regions.at[0])) {
    return true;
  }
  Op *op = value->op;
  if (!op || op->regions.count > 0 || !op_is_speculatable(op)) {
    return false;
  }
  for (size_t i = 0; i < op->operands.count; i++) {
    if (!hoist_out_of(branch, op->operands.at[i])) {
      return false;
    }
  }
  op_remove(op);
  op_insert(op, branch->parent, branch->next);
  return true;
}

// Where the caller's value is `and(x, literal)`, applies that mask to the parameter too. The
// launcher then knows which low bits are 0, and can tell that an address or a size is aligned.
static Value *with_mask_of(Builder *builder, Value *parameter, const Value *argument) {
  const Op *cast =
      parameter->type.scalar == SCALAR_PTR ? value_defined_by(argument, OP_BITCAST) : NULL;
  const Op *masking = value_defined_by(cast ? cast->operands.at[0] : argument, OP_AND);
  const Value *mask = masking ? masking->operands.at[1] : NULL;
  if (!mask || mask->kind != VALUE_LITERAL) {
    return parameter;
  }
  Value *bits = emit_bitcast(builder, parameter, mask->type.scalar);
  bits = emit_and(builder, bits, module_literal(builder->module, mask->type.scalar, mask->bits));
  return emit_bitcast(builder, bits, parameter->type.scalar);
}

// What stands for a host value in the signature: the same literal, or else a new parameter.
static Value *new_word(Outliner *outliner, Value *host_value) {
  Builder *builder = &outliner->builder;
  Scalar scalar = host_value->type.scalar;
  Value *null = module_literal(builder->module, SCALAR_PTR, 0);
  if (value_is_constant(host_value)) {
    return module_literal(builder->module, scalar, host_value->bits);
  }
  // A team's test needs no addresses, and runs before the branch. A value that cannot be computed
  // there becomes a `read`, by which lower_team_test sees whether the test depends on it.
  if (outliner->branch && scalar == SCALAR_PTR) {
    return null;
  }
  if (outliner->branch && !hoist_out_of(outliner->branch, host_value)) {
    return emit_typed(builder, OP_READ, VALUES(null), scalar);
  }
  Value *parameter = function_add_parameter(builder, builder->region->function, host_value->type);
  parameter->name = host_value->name;
  VECTOR_PUSH(outliner->seen.arena, &outliner->arguments, host_value);
  return with_mask_of(builder, parameter, host_value);
}

static void pass_words(Outliner *outliner, Values host_values) {
  for (size_t i = 0; i < host_values.count; i++) {
    Value *word = map_get(&outliner->words, host_values.at[i]);
    if (!word) {
      word = new_word(outliner, host_values.at[i]);
      map_put(&outliner->words, host_values.at[i], word);
    }
    VECTOR_PUSH(outliner->seen.arena, &outliner->yields, word);
  }
}

static void pass_flag(Outliner *outliner, bool truth) {
  pass_words(outliner, VALUES(literal_bool(outliner->host->builder, truth)));
}

// Each pass_ function below has a take_ function that reads the same words back.

// The caller holds the reference, so a launcher needs no buffer.
static void pass_array(Outliner *outliner, Array array) {
  pass_words(outliner, VALUES(array.address));
  pass_words(outliner, array.sizes);
  pass_words(outliner, array.strides);
  pass_flag(outliner, array.is_packed);
}

static Array take_array(Lowering *host, Values *words, Type type) {
  Array array = {type.scalar, .buffer = module_literal(host->builder->module, SCALAR_PTR, 0)};
  array.address = values_take(words, 1).at[0];
  array.sizes = values_take(words, type.sizes.count);
  array.strides = values_take(words, type.sizes.count);
  array.is_packed = value_is_integer(values_take(words, 1).at[0], true);
  return array;
}

// In a trial, a launcher announces its writes to the destinations' buffers; see trial.c. It is not
// told how many trials are around it, only whether all of them can take its contributions back.
static void pass_accumulator(Outliner *outliner, const Op *open) {
  const Accumulator *accumulator = accumulator_of(outliner->host, open->results.at[0]);
  size_t depth = outliner->host->trial_depth;
  pass_flag(outliner, depth > 0);
  if (depth == 0) {
    return;
  }
  bool all_allow = accumulator->allowing_trials == depth;
  pass_words(outliner, VALUES(all_allow ? accumulator->is_too_large
                                        : literal_bool(outliner->host->builder, true)));
  for (size_t i = 0; i < op_inputs(open).count; i++) {
    pass_words(outliner, VALUES(accumulator->destinations[i].buffer));
  }
}

static void take_accumulator(Lowering *host, Values *words, const Op *open) {
  Values destinations = op_inputs(open);
  Accumulator *accumulator = ARENA_NEW(host->arena, Accumulator);
  accumulator->open = open;
  accumulator->destinations = ARENA_ARRAY(host->arena, Array, destinations.count);
  bool is_in_trial = value_is_integer(values_take(words, 1).at[0], true);
  host->trial_depth = accumulator->allowing_trials = is_in_trial;
  accumulator->is_too_large = is_in_trial ? values_take(words, 1).at[0] : NULL;
  for (size_t i = 0; i < destinations.count; i++) {
    accumulator->destinations[i] = lowered_array(host, destinations.at[i]);
    if (is_in_trial) {
      accumulator->destinations[i].buffer = values_take(words, 1).at[0];
    }
  }
  map_put(&host->accumulators, open->results.at[0], accumulator);
}

static void pass_bindings(Outliner *outliner, const Op *op) {
  Lowering *host = outliner->host;
  for (size_t i = 0; i < outliner->free_values.count; i++) {
    Value *value = outliner->free_values.at[i];
    if (value_is_array(value)) {
      pass_array(outliner, lowered_array(host, value));
    } else {
      pass_words(outliner, VALUES(lowered(host, value)));
    }
  }
  for (size_t i = 0; outliner->ops.at[i] != op; i++) {
    pass_accumulator(outliner, outliner->ops.at[i]);
  }
  for (size_t i = 0; i < op->results.count; i++) {
    pass_array(outliner, lowered_array(host, op->results.at[i]));
  }
}

static void take_bindings(Lowering *host, Values words, const Region *body) {
  for (size_t i = 0; i < body->parameters.count; i++) {
    Value *value = body->parameters.at[i];
    if (value_is_array(value)) {
      bind_array(host, value, take_array(host, &words, value->type));
    } else {
      bind_scalar(host, value, values_take(&words, 1).at[0]);
    }
  }
  for (const Op *open = body->first; open != body->last; open = open->next) {
    take_accumulator(host, &words, open);
  }
  for (size_t i = 0; i < body->last->results.count; i++) {
    Value *result = body->last->results.at[i];
    bind_array(host, result, take_array(host, &words, result->type));
  }
}

// Copies the op to the workshop. It also sets pass->places and outliner->arguments for the call.
static Outline outline_op(Outliner *outliner, Op *op) {
  LowerPass *pass = outliner->pass;
  Module *workshop = &pass->workshop;
  Arena *scratch = outliner->seen.arena = outliner->words.arena = &workshop->arena;
  add_op(outliner, op);
  Outline outline = {.body = outline_ops(workshop, outliner->ops, outliner->free_values, scratch)};
  outline.body->level = LEVEL_SEGOP;
  outline.body->attributes.location = op->attributes.location;
  for (size_t i = 0; i < outliner->free_values.count; i++) {
    if (!value_is_array(outliner->free_values.at[i])) {
      inherit_modesty(outline.body->body->parameters.at[i], outliner->free_values.at[i]);
    }
  }
  pass->places = make_places_relative(outline.body, &pass->module->arena, scratch);

  Location place = outline.body->body->last->attributes.location;
  outliner->builder = (Builder){workshop, .attributes.location = place};
  outline.signature = function_begin(&outliner->builder, "", LEVEL_KERNEL);
  pass_bindings(outliner, op);
  region_end(&outliner->builder, outliner->yields);

  Digest digest = digest_number((Digest){0}, outliner->branch != NULL);
  digest = digest_function(digest, outline.body, &pass->callee_digests, scratch);
  outline.digest = digest_function(digest, outline.signature, &pass->callee_digests, scratch);
  return outline;
}

// Lowering an outline that is in the workshop.

// Starts to write the launcher's code at the end of its signature, whose yields it takes as the
// lowered values of the op.
static HostCode *begin_launcher(LowerPass *pass, const Outline *outline) {
  Region *start = outline->signature->body;
  HostCode *host =
      host_code_begin(pass, &pass->workshop.arena, builder_at_end(&pass->workshop, start));
  host->builder->attributes.location = outline->body->body->last->attributes.location;
  take_bindings(host->lowering, start->yields, outline->body->body);
  start->yields = NO_VALUES;
  return host;
}

// A launcher, or the test of a team, that the module has.
typedef struct {
  Function *function;    // Null for a test that never holds.
  VECTOR(Remark) missed; // At relative places.
} Launcher;

static void keep_remarks(LowerPass *pass, Launcher *launcher, const HostCode *host) {
  for (size_t i = 0; i < host->missed.count; i++) {
    Remark remark = host->missed.at[i];
    remark.message = arena_format(pass->arena, "%s", remark.message);
    VECTOR_PUSH(pass->arena, &launcher->missed, remark);
  }
}

static Launcher lower_launcher(LowerPass *pass, const Outline *outline) {
  HostCode *host = begin_launcher(pass, outline);
  launch_op(host, outline->body->body->last);
  share_kernels(pass, outline->signature, &outline->origin);
  outline->signature->name = outline->name;
  Launcher launcher = {.function = add_lowered(pass, outline->signature)};
  keep_remarks(pass, &launcher, host);
  return launcher;
}

// Gives no function if the team never fits, or if the host cannot tell before the branch.
static Launcher lower_team_test(LowerPass *pass, const Outline *outline) {
  Function *test = outline->signature;
  Op *segmap = outline->body->body->last;
  HostCode *host = begin_launcher(pass, outline);
  region_end(host->builder, VALUES(team_fits(host, segmap).value));
  function_add_result(host->builder, test, scalar_type(SCALAR_BOOL));
  simplify_lowered(pass, test);
  Launcher launcher = {0};
  if (region_contains(test->body, OP_READ)) {
    remark_team_dropped(host, segmap, "its sizes are not known when the version is chosen");
  } else if (!value_is_integer(test->body->yields.at[0], false)) {
    test->name = outline->name;
    launcher.function = add_lowered(pass, test);
  }
  keep_remarks(pass, &launcher, host);
  return launcher;
}

// Leaving an outline for later.

typedef struct {
  uint32_t most;
  Map callees;
} SiteValueCount;

static bool count_site_values(Op *op, void *state) {
  SiteValueCount *count = state;
  Values message = op_is_guard(op) ? op_group(op, LABEL_MESSAGE) : NO_VALUES;
  uint32_t values = 0;
  for (size_t i = 0; i < message.count; i++) {
    values += message.at[i]->kind != VALUE_STRING;
  }
  count->most = values > count->most ? values : count->most;
  if (op->callee && set_add(&count->callees, op->callee)) {
    walk_region(op->callee->body, count_site_values, count);
  }
  return false;
}

// Whether the op or an accumulator's operator has a check, or the op's algorithm will add one.
static bool outline_can_fail(const Outline *outline) {
  Op *op = outline->body->body->last;
  for (const Op *open = outline->body->body->first; open != op; open = open->next) {
    for (Op *inner = op_operator(open) ? op_operator(open)->first : NULL; inner;
         inner = inner->next) {
      if (op_can_fail(inner)) {
        return true;
      }
    }
  }
  return op_can_fail(op) || (op->code == OP_SEGMAP && ragged_op_of(op));
}

// The module gets a function with no code, which holds the outline.
static Launcher leave_for_later(LowerPass *pass, const Outline *outline) {
  Module *outlines = pass->module->outlines;
  Arena *scratch = &pass->workshop.arena;
  Outline *kept = ARENA_NEW(&outlines->arena, Outline);
  *kept = *outline;
  kept->body = function_copy(outlines, outline->body, &pass->outlined_callees, scratch);
  kept->signature = function_copy(outlines, outline->signature, &pass->outlined_callees, scratch);
  kept->name = arena_format(&outlines->arena, "%s", outline->name);
  kept->origin.entry = arena_format(&outlines->arena, "%s", outline->origin.entry);
  kept->can_fail = outline_can_fail(outline);
  SiteValueCount count = {MAX_ADDED_SITE_VALUES, .callees.arena = scratch};
  walk_region(outline->body->body, count_site_values, &count);
  kept->most_site_values = count.most;

  Function *stub = outline->signature;
  *stub->body = (Region){stub->body->parameters, .function = stub};
  stub->name = outline->name;
  stub->outline = kept;
  return (Launcher){.function = add_lowered(pass, stub)};
}

static void lower_kept_outline(LowerPass *pass, const void *data) {
  Outline outline = *(const Outline *)data;
  Module *workshop = &pass->workshop;
  Map callees = {.arena = pass->arena};
  outline.body = function_copy(workshop, outline.body, &callees, &workshop->arena);
  outline.signature = function_copy(workshop, outline.signature, &callees, &workshop->arena);
  reserve_names(pass, workshop);
  lower_launcher(pass, &outline).function->is_entry = true;
  for (size_t i = 0; i < pass->module->functions.count; i++) {
    simplify_lowered(pass, pass->module->functions.at[i]);
  }
  verify_module(pass->module, pass->arena, STATUS_INTERNAL);
}

void lower_outline(Module *module, const Outline *outline, const Settings *settings) {
  run_lowering(module, settings, lower_kept_outline, outline);
}

// Calls.

static bool is_in_branch(const Op *op) {
  const Op *outer = op->parent->parent;
  return outer && (outer->code == OP_IF || is_in_branch(outer));
}

static Launcher new_launcher(const Outliner *outliner, const Outline *outline, const Op *op) {
  LowerPass *pass = outliner->pass;
  if (outliner->branch) {
    return lower_team_test(pass, outline);
  }
  bool may_wait = pass->module->outlines && is_in_branch(op) &&
                  outliner->arguments.count <= MAX_LATE_PARAMETERS;
  return may_wait ? leave_for_later(pass, outline) : lower_launcher(pass, outline);
}

// Emits a call of the op's launcher, or with `branch` of its test, and returns it. Returns null for
// a test that never holds.
static Op *call_outlined(HostCode *host, Builder *builder, Op *op, KernelOrigin origin,
                         Op *branch) {
  LowerPass *pass = pass_of(host);
  Outliner outliner = {pass, host->lowering, .branch = branch};
  Outline outline = outline_op(&outliner, op);
  Launcher *launcher = dictionary_get(&pass->launchers, &outline.digest, sizeof outline.digest);
  if (!launcher) {
    outline.origin = origin;
    outline.name = new_function_name(pass, origin, branch ? "fits" : "launch");
    launcher = ARENA_NEW(pass->arena, Launcher);
    *launcher = new_launcher(&outliner, &outline, op);
    dictionary_put(&pass->launchers, &outline.digest, sizeof outline.digest, launcher);
  }
  for (size_t i = 0; i < launcher->missed.count; i++) {
    Remark remark = launcher->missed.at[i];
    remark_missed(host, location_at_call(remark.location, pass->places), remark.message);
  }
  Op *call = launcher->function ? op_begin(builder, OP_CALL, outliner.arguments) : NULL;
  if (call) {
    call->callee = launcher->function;
    call->places = branch ? NULL : pass->places;
    op_end(builder, call);
  }
  pass->places = NULL;
  module_free(&pass->workshop);
  return call;
}

// Host code is being written into the first arm of the `if` that chooses between the team and the
// next version. This makes that unfinished `if` also require that the team fits, and returns false
// if it never does.
static bool require_team_to_fit(HostCode *host, Op *segmap, KernelOrigin origin) {
  const Op *versions = segmap->parent->parent;
  if (!versions || !op_has_flag(versions, FLAG_VERSIONS) ||
      segmap->parent != versions->regions.at[0]) {
    trap_raise(host->arena->trap, STATUS_REJECTED, segmap->attributes.location,
               "a #[team] segmap must be in the first arm of a #[versions] if");
  }
  Op *branch = host->builder->region->parent;
  // An unfinished op is in no region yet, and will go in before its `next`.
  Builder before = *host->builder;
  before.region = branch->parent;
  before.before = branch->next;
  const Op *test = call_outlined(host, &before, segmap, origin, branch);
  Value *fits = test ? test->results.at[0] : literal_bool(&before, false);
  branch->operands.at[0] = emit_and(&before, branch->operands.at[0], fits);
  return test != NULL;
}

// Each geometry of tiles has a launcher of its own, so that the JIT lowers only those that run.
static void call_for_geometry(HostCode *host, Op *op, KernelOrigin origin, size_t number) {
  Value *geometry = op_value(op, LABEL_TILES);
  Host chosen = lowered(host, geometry);
  IF (host, number > 0 ? ge(host, chosen, number) : boolean(host, true)) {
    bind_scalar(host->lowering, geometry, i64(host, number).value);
    call_outlined(host, host->builder, op, origin, NULL);
    bind_scalar(host->lowering, geometry, chosen.value);
  } else {
    call_for_geometry(host, op, origin, number - 1);
  }
}

void call_launcher(HostCode *host, Op *op) {
  KernelOrigin origin = next_origin(pass_of(host));
  Value *geometry = op_value(op, LABEL_TILES);
  size_t geometries =
      geometry && !value_is_constant(geometry) ? count_geometries(host->arena, op) : 0;
  if (geometries > 0) {
    call_for_geometry(host, op, origin, geometries - 1);
  } else if (!op_is_team(op) || require_team_to_fit(host, op, origin)) {
    call_outlined(host, host->builder, op, origin, NULL);
  }
}
