// Runs the contraction's loops for a thread's register tile. The thread has a copy of the user's
// code for each of its points, but goes round each loop once for all of them. Its *totals* are what
// a loop carries, for one point after another.
#include "kernels/contraction/internal.h"

enum {
  MAX_UNROLLED_STEPS = 16,
  // Of the steps that are unrolled, for all points together.
  MAX_UNROLLED_STEPS_WEIGHT = 512,
};

// The scalars of the kernel's body that differ between points, as far as it has run.
typedef struct {
  const TiledBlock *block;
  Values scalars;
  Values *held; // What they are at each point.
} RegisterTile;

static size_t point_count(const RegisterTile *tile) {
  return thread_points(tile->block->geometry);
}

static void resume_point(Kernel *k, const RegisterTile *tile, size_t point) {
  bind_scalars(k->lowering, tile->scalars, tile->held[point]);
}

// The same with more scalars, whose values are given for one point after another.
static RegisterTile holding(Kernel *k, RegisterTile tile, Values scalars, Values values) {
  RegisterTile more = {tile.block, values_concat(k->arena, tile.scalars, scalars),
                       ARENA_ARRAY(k->arena, Values, point_count(&tile))};
  for (size_t point = 0; point < point_count(&tile); point++) {
    more.held[point] =
        values_concat(k->arena, tile.held[point], values_take(&values, scalars.count));
  }
  return more;
}

static Values zeros_for_points(Kernel *k, const RegisterTile *tile, Values like) {
  Values zeros = NO_VALUES;
  for (size_t point = 0; point < point_count(tile); point++) {
    values_append(k->arena, &zeros, literal_zeros(k->builder, like));
  }
  return zeros;
}

// Runs some ops at each point, and gives what these scalars then are.
static Values run_at_points(Kernel *k, const RegisterTile *tile, Ops ops, Values wanted) {
  Values found = zeros_for_points(k, tile, wanted);
  BLOCK_ATTEMPT(k, any_can_fail(ops), VAR(found)) {
    found = NO_VALUES;
    for (size_t point = 0; point < point_count(tile); point++) {
      resume_point(k, tile, point);
      lower_each(k, ops);
      values_append(k->arena, &found, lowered_all(k, wanted));
    }
  }
  return found;
}

// The tiled loop.

// Runs one step of a group at each point.
static Values run_step(Kernel *k, const RegisterTile *tile, StepGroup group, size_t ahead,
                       Values totals) {
  const Tiling *tiling = tile->block->tiling;
  bind_step(k, tile->block, add(k, group.stage.first, add(k, group.first, ahead)));
  Values *items = ARENA_ARRAY(k->arena, Values, tiling->staged.count);
  for (size_t i = 0; i < tiling->staged.count; i++) {
    items[i] = load_items(k, tile->block, i, group, ahead);
  }
  Values next = NO_VALUES;
  for (size_t point = 0; point < point_count(tile); point++) {
    resume_point(k, tile, point);
    for (size_t i = 0; i < tiling->staged.count; i++) {
      const Staged *staged = &tiling->staged.at[i];
      size_t item = item_of(tile->block->geometry, staged->side, point);
      bind_scalar(k->lowering, staged->value, items[i].at[item]);
    }
    Values own = values_take(&totals, tiling->body->yields.count);
    values_append(k->arena, &next, step_point(k, tiling, own));
  }
  return next;
}

// Runs those of a stage's steps that fall to the thread's slice. The last few are not unrolled.
static Values run_stage(Kernel *k, const RegisterTile *tile, TileStage stage, Values totals) {
  const TiledBlock *block = tile->block;
  size_t share = block->geometry.depth / block->geometry.slices;
  size_t most = block->geometry.is_brief ? MAX_RUN : MAX_UNROLLED_STEPS;
  size_t unrolled = share < most ? share : most;
  while (unrolled > 1 &&
         unrolled * point_count(tile) * step_weight(block->tiling) > MAX_UNROLLED_STEPS_WEIGHT) {
    unrolled /= 2;
  }
  Value *step = mul(k, block->slice, share);
  Value *end = choose(k, block->has_points, min(k, stage.left, add(k, step, share)), 0);
  for (size_t count = unrolled; count > 0; count = count > 1) {
    FOR_FROM (k, step, sub(k, end, count - 1), count, VAR(totals)) {
      for (size_t ahead = 0; ahead < count; ahead++) {
        totals = run_step(k, tile, (StepGroup){stage, step, count}, ahead, totals);
      }
    }
  }
  return totals;
}

// Each round copies one stage and runs the one before, so there is one more round than stages.
static Values run_tiled_loop(Kernel *k, const RegisterTile *tile, Values totals) {
  const TiledBlock *block = tile->block;
  size_t depth = block->geometry.depth;
  Value *share = i32(k, block->launch->share);
  Value *first = mul(k, block->split, share);
  Value *end = add(k, first, min(k, share, sub(k, i32(k, block->launch->steps), first)));
  Value *buffer = i32(k, 0);
  Value *left_before = i32(k, 0);
  FOR_FROM (k, first, add(k, end, depth), depth, VAR(totals), VAR(buffer), VAR(left_before)) {
    TileStage next = {first, sub(k, end, first), buffer};
    TileStage ready = {sub(k, first, depth), left_before, bit_xor(k, buffer, 1)};
    // If the attempt began with the totals, it would keep a second copy of them.
    Values before = totals;
    totals = literal_zeros(k->builder, totals);
    BLOCK_ATTEMPT(k, stages_can_fail(block->tiling), VAR(totals)) {
      Values fetched = nothing_fetched(k, block);
      IF (k, gt(k, next.left, 0), VAR(fetched)) {
        fetched = fetch_stage(k, block, next);
      }
      totals = run_stage(k, tile, ready, before);
      IF (k, gt(k, next.left, 0)) {
        store_stage(k, block, next, fetched);
      }
    }
    sync_block(k);
    buffer = ready.buffer;
    left_before = next.left;
  }
  return totals;
}

// The loops around it.

static Values results_of(Kernel *k, Ops ops) {
  Values results = NO_VALUES;
  for (size_t i = 0; i < ops.count; i++) {
    values_append(k->arena, &results, ops.at[i]->results);
  }
  return results;
}

static Ops ops_after(Kernel *k, const Op *loop) {
  Ops ops = {0};
  for (Op *op = loop->next; op; op = op->next) {
    VECTOR_PUSH(k->arena, &ops, op);
  }
  return ops;
}

// Runs a level's loop, after the code that comes before it, which the tile then holds too.
static Values run_level(Kernel *k, RegisterTile *tile, const TiledLevel *level) {
  const Op *loop = level->loop;
  lower_each(k, level->uniform);
  Values fixed = results_of(k, level->fixed);
  *tile = holding(k, *tile, fixed, run_at_points(k, tile, level->fixed, fixed));
  Values totals = run_at_points(k, tile, (Ops){0}, op_group(loop, LABEL_INIT));
  if (loop == tiled_loop(tile->block->tiling)) {
    return run_tiled_loop(k, tile, totals);
  }
  const Region *body = loop_body(loop);
  const Op *inner_loop = level[1].loop;
  REPEAT (k, counter, lowered(k, loop->operands.at[0]), VAR(totals)) {
    bind_scalar(k->lowering, body->parameters.at[0], counter);
    RegisterTile inner = holding(k, *tile, loop_carried(body), totals);
    Values inner_totals = run_level(k, &inner, level + 1);
    inner = holding(k, inner, inner_loop->results, inner_totals);
    totals = run_at_points(k, &inner, ops_after(k, inner_loop), body->yields);
  }
  return totals;
}

// Past the last row or column, a thread repeats that.
Values sum_tile(Kernel *k, const TiledBlock *block) {
  const Tiling *tiling = block->tiling;
  size_t points = thread_points(block->geometry);
  RegisterTile tile = {block, tiling->indices, ARENA_ARRAY(k->arena, Values, points)};
  for (size_t point = 0; point < points; point++) {
    for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++) {
      Value *place = item_place(k, block, side, item_of(block->geometry, side, point));
      bind_place(k, block, side, min(k, place, sub(k, block->room[side], 1)));
    }
    tile.held[point] = lowered_all(k, tiling->indices);
  }
  return run_level(k, &tile, tiling->levels.at);
}
