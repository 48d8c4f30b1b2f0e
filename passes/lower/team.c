// Lowers a #[team] segmap to two kernels, one for parts of warps and one for blocks, and chooses
// between them at launch. What a team needs is known only once its code exists, so a first kernel
// is generated just to measure it.
#include "passes/lower/team.h"

#include "ir/walk.h"

enum {
  THREADS_IN_WARP_TEAMS = 128,
  // Up to this many elements, the collectives of a block would cost more than its extra threads
  // give.
  DEFAULT_WARP_WIDTH = 1024,
  ELEMENTS_PER_LANE = 8,
  // Four blocks of warp teams then fit a multiprocessor.
  MAX_WARP_TEAM_BYTES = 48 * 1024,
  // Fewer blocks than this leave the device idle, which matters if each has much to do.
  DEFAULT_MIN_BLOCKS = 64,
  MAX_WORK_IN_FEW_BLOCKS = 2048,
  // A block goes through more points than this too slowly, unless others share its multiprocessor.
  MAX_WORK_IN_LONE_BLOCKS = 1 << 16,
  BLOCKS_FOR_LONG_WORK = 8,
  // With fewer threads than this in all, each takes a single element.
  ENOUGH_THREADS = 1 << 18,
  // With fewer teams than this, only short rows are left to warps.
  ENOUGH_WARPS = 2048,
};

// Host values.
typedef struct {
  Value *count; // Of teams.
  Value *bytes;
  Value *lanes_log2; // Null for a block.
} Shape;

// A branch or a loop that only passes the array on counts too, since its result can be read.
static bool is_read(Op *op, void *array) {
  for (size_t i = 0; i < op->regions.count; i++) {
    if (values_contain(op->regions.at[i]->yields, array)) {
      return true;
    }
  }
  return values_contain(op->operands, array);
}

// A row that a segop makes only to be yielded needs no place in shared memory.
static bool is_written_directly(const Region *body, Value *row) {
  return row->op && row->op->parent == body && op_is_segop(row->op) &&
         !walk_region(body, is_read, row);
}

static Array result_row(Kernel *kernel, const Value *result, Values indices) {
  Array whole = kernel_import_array(kernel, lowered_array(kernel->host, result));
  return array_part(kernel->device->builder, whole, indices);
}

static void run_point(Team *team, Value *position) {
  Kernel *kernel = team->kernel;
  Lowering *device = kernel->device;
  const Op *segmap = kernel->op;
  const Region *body = segmap->regions.at[0];
  Space space = space_new(kernel, lowered_all(kernel->host, op_inputs(segmap)));
  Values indices = space_indices(device->builder, space, position);
  rewrite_bind_all(&device->rewriter, body->parameters, indices);
  Array *rows = ARENA_ARRAY(device->arena, Array, body->yields.count);
  for (size_t i = 0; i < body->yields.count; i++) {
    Value *yield = body->yields.at[i];
    rows[i] = result_row(kernel, segmap->results.at[i], indices);
    if (value_is_array(yield) && is_written_directly(body, yield) &&
        !values_contain(values_drop(body->yields, i + 1), yield) &&
        !values_contain(values_slice(body->yields, 0, i), yield)) {
      map_put(&team->rows, yield, &rows[i]);
    }
  }
  device->team = team;
  lower_ops(device, body);
  for (size_t i = 0; i < body->yields.count; i++) {
    Value *yield = body->yields.at[i];
    if (!value_is_array(yield)) {
      Op *leader = if_begin(device->builder, emit_immediate(device->builder, OP_EQ, team->lane, 0));
      emit_store(device->builder, rows[i].address, VALUES(lowered(device, yield)));
      if_end_void(device->builder, leader);
    } else if (!map_get(&team->rows, yield)) {
      team_copy(team, rows[i], lowered_array(device, yield));
    }
  }
}

static Team *team_begin(Lowering *host, Op *segmap, const char *kind, uint32_t threads,
                        Value *blocks) {
  Team *team = ARENA_NEW(host->arena, Team);
  team->kernel = kernel_begin(host, segmap, kind, threads, blocks);
  team->memory = emit(team->kernel->device->builder, OP_DYNAMIC_SHARED, NO_VALUES);
  team->bytes = literal_i64(host->builder, 0);
  team->width = team->work = literal_i64(host->builder, 1);
  team->rows.arena = host->arena;
  // A row that is copied out counts as work too.
  for (size_t i = 0; i < segmap->results.count; i++) {
    Values sizes = lowered_array(host, segmap->results.at[i]).sizes;
    Value *row = count_team_elements(host->builder, values_drop(sizes, op_inputs(segmap).count));
    team->work = emit_binary(host->builder, OP_MAX, team->work, row);
  }
  return team;
}

static Team *generate_for_blocks(Lowering *host, Op *segmap, Value *count) {
  Team *team = team_begin(host, segmap, "block_team", block_size(host), count);
  Kernel *kernel = team->kernel;
  team->lane = kernel_thread(kernel);
  team->size = literal_i32(host->builder, kernel->function->threads);
  run_point(team, kernel_block(kernel));
  kernel->shared_bytes = team->bytes;
  return team;
}

static Team *generate_for_warps(Lowering *host, Op *segmap, Shape shape) {
  Value *lanes =
      emit_binary(host->builder, OP_SHL, literal_i64(host->builder, 1), shape.lanes_log2);
  Value *threads = literal_i64(host->builder, THREADS_IN_WARP_TEAMS);
  Value *per_block = emit_binary(host->builder, OP_SHR, threads, shape.lanes_log2);
  Value *blocks = emit_divide_up(host->builder, shape.count, per_block);
  Team *team = team_begin(host, segmap, "warp_team", THREADS_IN_WARP_TEAMS, blocks);
  Kernel *kernel = team->kernel;
  Builder *builder = kernel->device->builder;
  team->size = team->lanes = kernel_import_i32(kernel, lanes);
  Value *thread = kernel_thread(kernel);
  team->lane = emit_and(builder, thread, emit_immediate(builder, OP_SUB, team->size, 1));
  Value *shift =
      emit_immediate(builder, OP_AND, kernel_import_i32(kernel, shape.lanes_log2), WARP_SIZE - 1);
  Value *in_block = emit_binary(builder, OP_SHR, thread, shift);
  Value *start = emit_mul(builder, in_block, kernel_import_i32(kernel, shape.bytes));
  team->memory = emit_offset(builder, team->memory, start, SCALAR_U8);
  Value *first = emit_mul(builder, kernel_block(kernel), kernel_import(kernel, per_block));
  Value *position = emit_add(builder, first, emit_widened(builder, in_block));
  Op *guard =
      if_begin(builder, emit_binary(builder, OP_LT, position, kernel_import(kernel, shape.count)));
  run_point(team, position);
  if_end_void(builder, guard);
  kernel->shared_bytes = emit_mul(host->builder, per_block, shape.bytes);
  return team;
}

// Each lane gets several elements if there are teams enough, and their memory allows.
static Value *choose_lanes_log2(Builder *host, const Team *measured, Value *count) {
  Value *lanes = emit_immediate(host, OP_DIV, measured->width, ELEMENTS_PER_LANE);
  Value *filling = emit_binary(host, OP_DIV, literal_i64(host, ENOUGH_THREADS),
                               emit_immediate(host, OP_MAX, count, 1));
  lanes = emit_binary(host, OP_MAX, lanes, emit_binary(host, OP_MIN, filling, measured->width));
  // Doubled, since it is then rounded down.
  Value *fitting =
      emit_immediate(host, OP_MUL, measured->bytes, 2 * (int64_t)THREADS_IN_WARP_TEAMS);
  fitting = emit_immediate(host, OP_DIV, fitting, MAX_WARP_TEAM_BYTES);
  return lanes_log2_within(
      host, emit_binary(host, OP_MAX, lanes, emit_immediate(host, OP_ADD, fitting, 1)));
}

static Value *suits_warps(Lowering *host, const Team *measured, Value *count) {
  Builder *builder = host->builder;
  Versions forced = host->pass->settings->versions;
  int64_t most_bytes = MAX_WARP_TEAM_BYTES / (THREADS_IN_WARP_TEAMS / WARP_SIZE);
  Value *fits = emit_immediate(builder, OP_LE, measured->bytes, most_bytes);
  if (forced != VERSIONS_ALL) {
    return forced == VERSIONS_WARP ? fits : literal_bool(builder, false);
  }
  Value *widest = emit_tuning(builder, "team.warp_width", literal_i64(builder, DEFAULT_WARP_WIDTH));
  Value *are_many = emit_immediate(builder, OP_GE, count, ENOUGH_WARPS);
  widest = emit_select(builder, are_many, widest, emit_immediate(builder, OP_DIV, widest, 8));
  return emit_and(builder, fits, emit_binary(builder, OP_LE, measured->width, widest));
}

static Value *is_feasible(Lowering *host, const Team *measured, Value *count) {
  Builder *builder = host->builder;
  Value *limit = emit(builder, OP_SHARED_LIMIT, NO_VALUES);
  limit = emit_immediate(builder, OP_SUB, limit, (int64_t)measured->collective_bytes);
  Value *fits = emit_binary(builder, OP_LE, measured->bytes, limit);
  fits = emit_and(builder, fits, emit_immediate(builder, OP_LT, measured->work, MAX_TEAM_ELEMENTS));
  fits = emit_and(builder, fits, emit_immediate(builder, OP_LE, count, INT32_MAX));
  if (host->pass->settings->versions != VERSIONS_ALL ||
      op_has_flag(measured->kernel->op, FLAG_TEAM_VERSION)) {
    return fits;
  }
  Value *least = emit_tuning(builder, "team.blocks_from", literal_i64(builder, DEFAULT_MIN_BLOCKS));
  Value *is_long = emit_immediate(builder, OP_GT, measured->work, MAX_WORK_IN_LONE_BLOCKS);
  Value *share = emit_immediate(builder, OP_DIV, count, BLOCKS_FOR_LONG_WORK);
  Value *are_enough =
      emit_binary(builder, OP_GE, emit_select(builder, is_long, share, count), least);
  Value *is_small = emit_immediate(builder, OP_LE, measured->work, MAX_WORK_IN_FEW_BLOCKS);
  return emit_and(builder, fits, emit_or(builder, are_enough, is_small));
}

// Moves what computes a value from the first arm of a branch that is being built to before it.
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

// Leaves the work to the next version unless the condition holds. Returns whether that is possible.
static bool require_of_version(Lowering *host, const Op *segmap, Value *condition) {
  const Op *versions = segmap->parent->parent;
  if (!versions || !op_has_flag(versions, FLAG_VERSIONS) ||
      segmap->parent != versions->regions.at[0]) {
    trap_raise(host->arena->trap, STATUS_REJECTED, segmap->attributes.location,
               "a #[team] segmap must be in the first arm of a #[versions] if");
  }
  Op *branch = host->builder->region->parent;
  Builder before = *host->builder;
  before.region = branch->parent;
  before.before = branch->next;
  bool is_known = hoist_out_of(branch, condition);
  condition = is_known ? condition : literal_bool(&before, false);
  branch->operands.at[0] = emit_and(&before, branch->operands.at[0], condition);
  return is_known;
}

void lower_team(Lowering *host, Op *segmap) {
  Builder *builder = host->builder;
  allocate_results(host, segmap->results);
  Shape shape = {.count = emit_product(builder, lowered_all(host, op_inputs(segmap)))};
  const Team *measured = generate_for_blocks(host, segmap, shape.count);
  region_end(measured->kernel->device->builder, NO_VALUES);
  const char *obstacle = measured->obstacle;
  Value *is_possible =
      obstacle ? literal_bool(builder, false) : is_feasible(host, measured, shape.count);
  if (!require_of_version(host, segmap, is_possible)) {
    obstacle = "its sizes are not known when the version is chosen";
  }
  if (obstacle) {
    pass_remark(host->pass, REMARK_MISSED, segmap->attributes.location,
                "map's version with a warp or a block for each element is dropped: %s", obstacle);
    return;
  }
  shape.bytes = measured->bytes;
  Op *choice = if_begin(builder, suits_warps(host, measured, shape.count));
  shape.lanes_log2 = choose_lanes_log2(builder, measured, shape.count);
  kernel_launch(generate_for_warps(host, segmap, shape)->kernel);
  if_else(builder, choice, NO_VALUES);
  kernel_launch(generate_for_blocks(host, segmap, shape.count)->kernel);
  body_end(builder, NO_VALUES);
}
