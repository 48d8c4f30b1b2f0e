// From a block's threads to the contraction's points, and the user's code at one of them.
#include "kernels/contraction/internal.h"

void end_block_if_any(Kernel *k, bool may_fail, Value *has_failed) {
  if (may_fail) {
    // The thread's own failure is recorded first, so this message is never shown.
    Value *message = literal_string(k->builder, "another thread of the tile failed");
    emit_check(k->builder, is_false(k, any_lane(k, has_failed, NULL)), VALUES(message));
  }
}

void lower_each(Kernel *k, Ops ops) {
  for (size_t i = 0; i < ops.count; i++) {
    lower_op(k->lowering, ops.at[i]);
  }
}

Values step_point(Kernel *k, const Tiling *tiling, Values totals) {
  const Region *combine = op_operator(tiled_loop(tiling));
  if (!combine) {
    bind_scalars(k->lowering, loop_carried(tiling->body), totals);
  }
  lower_each(k, tiling->steps);
  Values yields = lowered_all(k, tiling->body->yields);
  return combine ? inline_region(&k->lowering->rewriter, combine,
                                 values_concat(k->arena, totals, yields))
                 : yields;
}

void finish_point(Kernel *k, const Tiling *tiling, Values totals) {
  const Op *loop = tiling->levels.at[0].loop;
  bind_scalars(k->lowering, loop->results, totals);
  FOR_EACH_OP (op, loop->parent) {
    if (op != loop) {
      lower_op(k->lowering, op);
    }
  }
}

Division divide_by_power(Kernel *k, Value *number, size_t power) {
  return (Division){shr(k, number, __builtin_ctzll(power)), bit_and(k, number, power - 1)};
}

size_t item_run(TileGeometry geometry, Side side) {
  return geometry.items[side] < MAX_RUN ? geometry.items[side] : MAX_RUN;
}

size_t item_of(TileGeometry geometry, Side side, size_t point) {
  return (side == SIDE_ROWS ? point / geometry.items[SIDE_COLUMNS] : point) % geometry.items[side];
}

// The lanes take runs in turn, so that a warp's vectors are in different banks.
Value *item_place(Kernel *k, const TiledBlock *block, Side side, size_t item) {
  size_t run = item_run(block->geometry, side);
  return add(k, mul(k, block->lane[side], run),
             item / run * run * block->geometry.lanes[side] + item % run);
}

void bind_place(Kernel *k, const TiledBlock *block, Side side, Value *place) {
  const Tiling *tiling = block->tiling;
  bind_scalars(k->lowering, values_in_axes(k->arena, tiling->indices, tiling->sides[side]),
               indices_at(k, block->launch->sizes[side], add(k, block->start[side], place)));
}

void bind_step(Kernel *k, const TiledBlock *block, Value *step) {
  Values counters = block->tiling->counters;
  Values indices = indices_at(k, block->launch->counts, step);
  for (size_t i = 0; i < counters.count; i++) {
    bind_scalar(k->lowering, counters.at[i], cast(k, indices.at[i], counters.at[i]->type.scalar));
  }
}
