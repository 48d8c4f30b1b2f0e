// The team kernels, for a #[team] segmap. A *team* is the threads that run one of its points: a
// block, or 1 to 32 lanes of a warp. All of them run the body's scalar code, with the same results.
// They share the work of its segops and copies, and keep its arrays in shared memory. This version
// of a nest runs if those arrays fit, and there are teams enough to fill the device.
//
//   point = block * TEAMS_PER_BLOCK + thread / size;  lane = thread % size;
//   if (point >= count) return;
//   char *memory = dynamic_shared + thread / size * bytes;
//   y = f(x);                                              // scalar code, in every thread
//   T *a = memory + offset_of_a;                           // a = segmap(n) |i| { ... }
//   for (i = lane; i < n; i += size) a[i] = ...;
//   sync_team();
//   if (lane == 0) a[j] = y;                               // an update, between barriers
//   sync_team();
//   for (i = lane; i < n; i += size) result[point][i] = a[i];
//
// This file has the two kernels, for parts of warps and for blocks, and the host's choice between
// them. executor.c has a team's statements, segops.c its maps, reductions and scans, and bounds.c
// what the host can tell of their sizes.
#include "kernels/team/team.h"

#include "ir/walk.h"
#include "kernels/team/internal.h"

enum {
  THREADS_IN_WARP_TEAMS = 128,
  // Up to this many elements, the collectives of a block would cost more than its extra threads
  // give.
  DEFAULT_WARP_WIDTH = 1024,
  ELEMENTS_PER_LANE = 8,
  // For a block of warp teams. Four such blocks fit a multiprocessor.
  MAX_WARP_TEAMS_BYTES = 48 * 1024,
  // Fewer blocks than this leave the device idle, which matters if each has much to do.
  DEFAULT_MIN_BLOCKS = 64,
  MAX_WORK_IN_FEW_BLOCKS = 2048,
  // The same where the next version is flattened, and so takes several launches for each step.
  MAX_UNEVEN_WORK_IN_FEW_BLOCKS = 16384,
  // A block goes through more points than this too slowly, unless others share its multiprocessor.
  MAX_WORK_IN_LONE_BLOCKS = 1 << 16,
  BLOCKS_FOR_LONG_WORK = 8,
  // With fewer threads than this in all, each takes a single element.
  ENOUGH_THREADS = 1 << 18,
  // With fewer teams than this, only short rows are left to warps.
  ENOUGH_WARPS = 2048,
};

// A branch or a loop that only passes the array on counts too, since its result can be read.
static bool is_read(Op *op, void *array) {
  for (size_t i = 0; i < op->regions.count; i++) {
    if (values_contain(op->regions.at[i]->yields, array)) {
      return true;
    }
  }
  return values_contain(op->operands, array);
}

// Whether the body's yield at this position is a row that a segop makes only for that. It then goes
// straight to global memory.
static bool is_written_directly(const Region *body, size_t position) {
  Value *row = body->yields.at[position];
  return value_is_array(row) && row->op && row->op->parent == body && op_is_segop(row->op) &&
         !values_contain(values_slice(body->yields, 0, position), row) &&
         !values_contain(values_drop(body->yields, position + 1), row) &&
         !walk_region(body, is_read, row);
}

// The team runs the segmap's body at a flat position, and stores the results. Gives what it needs.
static TeamNeeds run_point(Kernel *k, Team team, Value *position) {
  HostCode *host = k->host;
  const Op *segmap = k->op;
  const Region *body = segmap->regions.at[0];
  Values indices = indices_at(k, lowered_all(host, op_inputs(segmap)), position);
  bind_scalars(k->lowering, body->parameters, indices);

  team.needs = (TeamNeeds){.bytes = i64(host, 0), .width = i64(host, 1), .work = i64(host, 1)};
  team.rows.arena = team.bounds.arena = k->arena;
  Array *rows = ARENA_ARRAY(k->arena, Array, body->yields.count);
  for (size_t i = 0; i < body->yields.count; i++) {
    HostArray result = lowered_array(host, segmap->results.at[i]);
    Host row_elements = count_team_elements(host, hosts_drop(result.sizes, indices.count));
    team.needs.work = max(host, team.needs.work, row_elements);
    rows[i] = array_part(k->builder, imported_array(k, result), indices);
    if (is_written_directly(body, i)) {
      map_put(&team.rows, body->yields.at[i], &rows[i]);
    }
  }

  k->lowering->executor = &TEAM_EXECUTOR;
  k->lowering->executor_state = &team;
  lower_ops(k->lowering, body);
  k->lowering->executor = &THREAD_EXECUTOR;
  k->lowering->executor_state = NULL;

  for (size_t i = 0; i < body->yields.count; i++) {
    Value *yield = body->yields.at[i];
    if (!value_is_array(yield)) {
      IF (k, eq(k, team.lane, 0)) {
        array_store(k->builder, rows[i], NO_VALUES, lowered(k, yield));
      }
    } else if (!map_get(&team.rows, yield)) {
      team_copy(k, &team, rows[i], lowered_array(k, yield));
    }
  }
  return team.needs;
}

// Blocks.

static TeamNeeds run_block_team(Kernel *k, Host bytes) {
  Team team = {.lane = thread_id(k), .size = i32(k, k->threads)};
  team.memory = dynamic_shared(k, SCALAR_U8, bytes);
  return run_point(k, team, block_id(k));
}

// What a team needs is known only once its code exists. So this generates a kernel that is never
// launched, and which goes as dead code.
static TeamNeeds measure_team(HostCode *host, const Op *segmap, Host count) {
  Kernel *k = kernel_begin(host, segmap, "block_team", block_size(host), count);
  TeamNeeds needs = run_block_team(k, i64(host, 0));
  region_end(k->builder, NO_VALUES);
  return needs;
}

// Parts of warps.

static Host suits_warps(HostCode *host, TeamNeeds needs, Host count) {
  Host fits = le(host, needs.bytes, MAX_WARP_TEAMS_BYTES / (THREADS_IN_WARP_TEAMS / WARP_SIZE));
  if (host->settings->versions != VERSIONS_ALL) {
    return host->settings->versions == VERSIONS_WARP ? fits : boolean(host, false);
  }
  Host widest = tuning(host, "team.warp_width", i64(host, DEFAULT_WARP_WIDTH));
  widest = choose(host, ge(host, count, ENOUGH_WARPS), widest, divide(host, widest, 8));
  return both(host, fits, le(host, needs.width, widest));
}

// A team has a lane for every few elements, or more if that is what it takes to fill the device, or
// to make a block's teams so few that their arrays fit.
static Host choose_lanes_log2(HostCode *host, TeamNeeds needs, Host count) {
  Host lanes = divide(host, needs.width, ELEMENTS_PER_LANE);
  Host filling = divide(host, ENOUGH_THREADS, max(host, count, 1));
  lanes = max(host, lanes, min(host, filling, needs.width));
  // Doubled, since it is then rounded down to a power of two.
  Host fitting = divide(host, mul(host, needs.bytes, 2 * (int64_t)THREADS_IN_WARP_TEAMS),
                        MAX_WARP_TEAMS_BYTES);
  lanes = max(host, lanes, add(host, fitting, 1));
  return lanes_log2_within(host, lanes);
}

static void launch_warp_teams(HostCode *host, const Op *segmap, TeamNeeds needs, Host count) {
  Host lanes_log2 = choose_lanes_log2(host, needs, count);
  Host lanes = power_of_two(host, lanes_log2);
  Host per_block = shr(host, THREADS_IN_WARP_TEAMS, lanes_log2);
  KERNEL (k, host, segmap, "warp_team", THREADS_IN_WARP_TEAMS, divide_up(host, count, per_block)) {
    Value *size = i32(k, lanes);
    Team team = {.lane = bit_and(k, thread_id(k), sub(k, size, 1)), .size = size, .lanes = size};
    // The mask spares the backend from handling an oversized shift.
    Value *in_block = shr(k, thread_id(k), bit_and(k, i32(k, lanes_log2), WARP_SIZE - 1));
    Pointer memory = dynamic_shared(k, SCALAR_U8, mul(host, per_block, needs.bytes));
    team.memory = advance(k, memory, mul(k, in_block, i32(k, needs.bytes)));
    Value *position = add(k, mul(k, block_id(k), per_block), widen(k, in_block));
    IF (k, lt(k, position, count)) {
      run_point(k, team, position);
    }
  }
}

// The choice between teams and the nest's next version.

// Whether the op is a loop or a branch around segops, in which teams may go different ways.
static bool is_uneven_control(Op *op, void *segmap) {
  bool may_differ = op->code == OP_WHILE || ((op->code == OP_FOR || op->code == OP_IF) &&
                                             value_is_inside_op(op->operands.at[0], segmap));
  return may_differ && op_contains_kernel(op);
}

// Whether teams can run the segmap, and are worth it. They always are if the user asks for them.
static Host suits_teams(HostCode *host, const Op *segmap, TeamNeeds needs, Host count) {
  Host fits = le(host, needs.bytes, sub(host, shared_limit(host), needs.collective_bytes));
  fits = both(host, fits, lt(host, needs.work, MAX_TEAM_ELEMENTS));
  fits = both(host, fits, le(host, count, INT32_MAX));
  if (host->settings->versions != VERSIONS_ALL || op_has_flag(segmap, FLAG_TEAM_VERSION)) {
    return fits;
  }
  Host min_blocks = tuning(host, "team.blocks_from", i64(host, DEFAULT_MIN_BLOCKS));
  Host is_long = gt(host, needs.work, MAX_WORK_IN_LONE_BLOCKS);
  Host counted = choose(host, is_long, divide(host, count, BLOCKS_FOR_LONG_WORK), count);
  Host are_enough = ge(host, counted, min_blocks);
  bool is_uneven = walk_region(segmap->regions.at[0], is_uneven_control, (void *)segmap);
  int64_t little = is_uneven ? MAX_UNEVEN_WORK_IN_FEW_BLOCKS : MAX_WORK_IN_FEW_BLOCKS;
  return both(host, fits, either(host, are_enough, le(host, needs.work, little)));
}

void remark_team_dropped(HostCode *host, const Op *segmap, const char *reason) {
  const char *version = "map's version with a warp or a block for each element";
  remark_missed(host, segmap->attributes.location,
                arena_format(host->arena, "%s is dropped: %s", version, reason));
}

Host team_fits(HostCode *host, Op *segmap) {
  Host count = product(host, lowered_all(host, op_inputs(segmap)));
  TeamNeeds needs = measure_team(host, segmap, count);
  if (needs.obstacle) {
    remark_team_dropped(host, segmap, needs.obstacle);
    return boolean(host, false);
  }
  return suits_teams(host, segmap, needs, count);
}

void lower_team(HostCode *host, Op *segmap) {
  Host count = product(host, lowered_all(host, op_inputs(segmap)));
  TeamNeeds needs = measure_team(host, segmap, count);
  IF (host, suits_warps(host, needs, count)) {
    launch_warp_teams(host, segmap, needs, count);
  } else {
    KERNEL (k, host, segmap, "block_team", block_size(host), count) {
      run_block_team(k, needs.bytes);
    }
  }
}
