// The team kernels, for a #[team] segmap. A *team* is the threads that run one of its points: a
// block, or 1 to 32 lanes of a warp. All of them run the body's scalar code, with the same results.
// They share the work of its segops and copies, and keep its arrays in shared memory. This version
// of a nest can run only if those arrays fit, or if the schedule lets them *spill* to global
// memory.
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
// This file has the kernels, for parts of warps and for blocks. The `schedule` pass chooses
// between them. executor.c has a team's statements, segops.c its maps, reductions and scans, runs.c
// their vector accesses, and bounds.c what the host can tell of their sizes. carry.c finds where
// loops keep their arrays.
#include "kernels/team/team.h"

#include "ir/analysis/segops.h"
#include "ir/walk.h"
#include "kernels/common/sweep.h"
#include "kernels/team/internal.h"

// A branch or a loop that only passes the array on counts too, since its result can be read.
static bool is_read(Op *op, void *array) {
  for (size_t i = 0; i < op->regions.count; i++) {
    if (values_contain(op->regions.at[i]->yields, array)) {
      return true;
    }
  }
  return values_contain(op->operands, array);
}

bool team_writes_directly(const Region *body, size_t position) {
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

  team.needs = (TeamNeeds){.bytes = i64(host, 0), .work = i64(host, 1)};
  team.rows.arena = team.bounds.arena = k->arena;
  Array *rows = ARENA_ARRAY(k->arena, Array, body->yields.count);
  for (size_t i = 0; i < body->yields.count; i++) {
    HostArray result = lowered_array(host, segmap->results.at[i]);
    Host row_elements = count_team_elements(host, hosts_drop(result.sizes, indices.count));
    team.needs.work = max(host, team.needs.work, row_elements);
    rows[i] = array_part(k->builder, imported_array(k, result), indices);
    if (team_writes_directly(body, i)) {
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

// Blocks whose arrays spill.

static bool is_uneven_control(Op *op, void *segmap) {
  bool is_uneven = op->code == OP_WHILE || ((op->code == OP_FOR || op->code == OP_IF) &&
                                            value_is_inside_op(op->operands.at[0], segmap));
  return is_uneven && op_contains_kernel(op);
}

bool team_can_spill(const Op *segmap) {
  Values sizes = op_inputs(segmap);
  bool is_alone = sizes.count == 1 && value_is_integer(sizes.at[0], 1);
  return !is_alone && !op_has_flag(segmap, FLAG_TEAM_VERSION) &&
         walk_region(segmap->regions.at[0], is_uneven_control, (void *)segmap);
}

static Host fits_shared_memory(HostCode *host, TeamNeeds needs) {
  return le(host, needs.bytes,
            sub(host, shared_limit(host), collective_bytes(needs, block_size(host))));
}

// The schedule's sizes may have been guesses, so the limit on memory is tested again. Collectives
// stay in shared memory, where this larger block needs more room for them.
static Host may_spill(HostCode *host, const Op *segmap, TeamNeeds needs, Host count) {
  Value *lanes = op_value(segmap, LABEL_LANES);
  bool has_room = collective_bytes(needs, THREADS_IN_SPILLING_BLOCK) <= MAX_TILE_BYTES;
  return lanes && has_room && team_can_spill(segmap) && !value_is_integer(needs.bytes.value, 0)
             ? both(host, eq(host, lowered(host, lanes), LANES_OF_SPILLING_BLOCK),
                    le(host, needs.bytes, divide(host, MAX_SPILLED_BYTES, max(host, count, 1))))
             : boolean(host, false);
}

static void launch_spilling_teams(HostCode *host, const Op *segmap, TeamNeeds needs, Host count) {
  HostArray memory = host_allocate(host, SCALAR_U8, HOSTS(mul(host, count, needs.bytes)));
  KERNEL (k, host, segmap, "spilling_team", THREADS_IN_SPILLING_BLOCK, count) {
    Team team = {.lane = thread_id(k), .size = i32(k, k->threads), .spills = true};
    team.memory = advance(k, imported_pointer(k, memory), mul(k, block_id(k), needs.bytes));
    run_point(k, team, block_id(k));
  }
  host_release(host, memory);
}

static void launch_block_teams(HostCode *host, const Op *segmap, TeamNeeds needs, Host count) {
  Host spills = may_spill(host, segmap, needs, count);
  IF (host, either(host, is_false(host, spills), fits_shared_memory(host, needs))) {
    KERNEL (k, host, segmap, "block_team", block_size(host), count) {
      run_block_team(k, needs.bytes);
    }
  } else {
    if (!value_is_integer(spills.value, false)) {
      launch_spilling_teams(host, segmap, needs, count);
    }
  }
}

// Parts of warps.

// The lanes that the schedule asks for. With none, a team is a block.
static Host wanted_lanes(HostCode *host, const Op *segmap) {
  Value *lanes = op_value(segmap, LABEL_LANES);
  Host wanted = lanes ? lowered(host, lanes) : i64(host, INT64_MAX);
  return choose(host, eq(host, wanted, LANES_OF_SPILLING_BLOCK), INT64_MAX, wanted);
}

static Host suits_warps(HostCode *host, const Op *segmap, TeamNeeds needs) {
  Host fits = le(host, needs.bytes, MAX_WARP_TEAMS_BYTES / (THREADS_IN_WARP_TEAMS / WARP_SIZE));
  return both(host, fits, le(host, wanted_lanes(host, segmap), WARP_SIZE));
}

// A team has more lanes than it wants if a block's teams must be fewer for their arrays to fit.
static Host choose_lanes_log2(HostCode *host, const Op *segmap, TeamNeeds needs) {
  // Doubled, since it is then rounded down to a power of two.
  Host fitting = divide(host, mul(host, needs.bytes, 2 * (int64_t)THREADS_IN_WARP_TEAMS),
                        MAX_WARP_TEAMS_BYTES);
  return lanes_log2_within(host, max(host, wanted_lanes(host, segmap), add(host, fitting, 1)));
}

// The distance between the arrays of neighbouring teams. It is an odd multiple of what one team
// accesses at once, so that the teams of a warp use different banks.
static Host choose_team_stride(HostCode *host, Host bytes, Host lanes) {
  Host unit = max(host, mul(host, lanes, sizeof(uint32_t)), VECTOR_BYTES);
  Host spread = mul(host, bit_or(host, divide_up(host, bytes, unit), 1), unit);
  return choose(host, both(host, gt(host, bytes, 0), lt(host, lanes, WARP_SIZE)), spread, bytes);
}

static void launch_warp_teams(HostCode *host, const Op *segmap, TeamNeeds needs, Host count) {
  Host lanes_log2 = choose_lanes_log2(host, segmap, needs);
  Host lanes = power_of_two(host, lanes_log2);
  Host per_block = shr(host, THREADS_IN_WARP_TEAMS, lanes_log2);
  Host stride = choose_team_stride(host, needs.bytes, lanes);
  KERNEL (k, host, segmap, "warp_team", THREADS_IN_WARP_TEAMS, divide_up(host, count, per_block)) {
    Value *size = i32(k, lanes);
    Team team = {.lane = bit_and(k, thread_id(k), sub(k, size, 1)), .size = size, .lanes = size};
    // The mask spares the backend from handling an oversized shift.
    Value *in_block = shr(k, thread_id(k), bit_and(k, i32(k, lanes_log2), WARP_SIZE - 1));
    Pointer memory = dynamic_shared(k, SCALAR_U8, mul(host, per_block, stride));
    team.memory = advance(k, memory, mul(k, in_block, i32(k, stride)));
    Value *position = add(k, mul(k, block_id(k), per_block), widen(k, in_block));
    IF (k, lt(k, position, count)) {
      run_point(k, team, position);
    }
  }
}

// Whether teams can run at all.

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
  Host fits = either(host, fits_shared_memory(host, needs), may_spill(host, segmap, needs, count));
  fits = both(host, fits, lt(host, needs.work, MAX_TEAM_ELEMENTS));
  return both(host, fits, le(host, count, INT32_MAX));
}

void lower_team(HostCode *host, Op *segmap) {
  Host count = product(host, lowered_all(host, op_inputs(segmap)));
  TeamNeeds needs = measure_team(host, segmap, count);
  IF (host, suits_warps(host, segmap, needs)) {
    launch_warp_teams(host, segmap, needs, count);
  } else {
    launch_block_teams(host, segmap, needs, count);
  }
}
