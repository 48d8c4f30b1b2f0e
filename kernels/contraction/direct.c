// A contraction inside a team, whose operands are mostly in shared memory already. So nothing is
// staged, and each thread reads for a register tile of its own:
//
//   for (tile = lane; tile < tiles; tile += size) {
//     T totals[4][4] = init;
//     for (step < steps) {
//       T a[4] = xs[the tile's rows][step], b[4] = ys[the tile's columns][step];
//       for (i < 4, j < 4) totals[i][j] = body(totals[i][j], a[i], b[j]);
//     }
//     for (i < 4, j < 4) if (in bounds) result[row][column] = epilogue(totals[i][j]);
//   }
//
// A tile's rows and columns are spread evenly, so that neighbouring threads have neighbouring ones.
// Where those are rows in memory, they may all start in one bank. So if the operator commutes, each
// lane then starts at another step.
#include "kernels/contraction/contraction.h"

#include "ir/analysis/operators.h"
#include "ir/walk.h"
#include "kernels/contraction/internal.h"

enum {
  DIRECT_POINTS = DIRECT_SIDE * DIRECT_SIDE,
  MAX_DIRECT_BYTES = 8,
  // Of a step, of its cells, and of the rest, for one point.
  MAX_DIRECT_WEIGHT = 12,
};

// One thread's register tile.
typedef struct {
  const Tiling *tiling;
  Values sizes[SIDE_NEITHER + 1];
  Value *lengths[SIDE_NEITHER]; // These and the next are i32.
  Value *positions[SIDE_NEITHER][DIRECT_SIDE];
  Values indices[SIDE_NEITHER][DIRECT_SIDE]; // Of those positions, or of the last one.
} DirectTile;

const Tiling *find_direct_tiling(Arena *arena, const Op *segop) {
  const Tiling *tiling =
      segop->code == OP_SEGMAP ? find_tiling(arena, segop) : find_tiling_of_segments(arena, segop);
  if (!tiling || !tiling->sides[SIDE_ROWS] || tiling->levels.count > 1 ||
      tiling->counts.count > 1 || op_contains_trait((Op *)segop, TRAIT_EFFECT) ||
      values_contain_array(segop->regions.at[0]->yields)) {
    return NULL;
  }
  size_t outside = segop->code == OP_SEGMAP ? epilogue_weight(tiling) : surrounding_weight(tiling);
  bool is_light = step_weight(tiling) <= MAX_DIRECT_WEIGHT && outside <= MAX_DIRECT_WEIGHT;
  for (size_t i = 0; i < tiling->staged.count; i++) {
    is_light &= cell_weight(&tiling->staged.at[i]) <= MAX_DIRECT_WEIGHT;
  }
  return is_light && tuple_bytes(tiled_totals(tiling)) <= MAX_DIRECT_BYTES ? tiling : NULL;
}

static Values lowered_sizes(Kernel *k, const Tiling *tiling, Side side) {
  return lowered_all(k, values_in_axes(k->arena, op_inputs(tiling->kernel), tiling->sides[side]));
}

Value *repays_direct_tiles(Kernel *k, const Tiling *tiling, Value *threads) {
  Value *repays = gt(k, i64(k, lowered(k, tiling->counts.at[0])), 1);
  Value *points = product(k, lowered_sizes(k, tiling, SIDE_NEITHER));
  for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++) {
    Value *length = product(k, lowered_sizes(k, tiling, side));
    repays = both(k, repays, ge(k, length, DIRECT_SIDE - 1));
    points = mul(k, points, length);
  }
  repays = both(k, repays, le(k, i64(k, lowered(k, tiling->counts.at[0])), INT32_MAX));
  return both(k, repays, ge(k, points, mul(k, i64(k, threads), MIN_DIRECT_POINTS)));
}

static void bind_side(Kernel *k, const Tiling *tiling, Side side, Values indices) {
  bind_scalars(k->lowering, values_in_axes(k->arena, tiling->indices, tiling->sides[side]),
               indices);
}

static size_t direct_item(Side side, size_t point) {
  return side == SIDE_NEITHER ? 0 : (side == SIDE_ROWS ? point / DIRECT_SIDE : point % DIRECT_SIDE);
}

// Binds a point's indices, and runs what is the same in all of its steps. The simplifier shares
// that code, and takes it out of the loop where it is safe to.
static void enter_point(Kernel *k, const DirectTile *tile, size_t point) {
  for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++) {
    bind_side(k, tile->tiling, side, tile->indices[side][direct_item(side, point)]);
  }
  lower_each(k, tile->tiling->levels.at[0].fixed);
}

static Values run_direct_step(Kernel *k, const DirectTile *tile, Values totals) {
  const Tiling *tiling = tile->tiling;
  Values *items = ARENA_ARRAY(k->arena, Values, tiling->staged.count);
  for (size_t i = 0; i < tiling->staged.count; i++) {
    const Staged *staged = &tiling->staged.at[i];
    for (size_t item = 0; item < (staged->side == SIDE_NEITHER ? 1 : DIRECT_SIDE); item++) {
      if (staged->side != SIDE_NEITHER) {
        bind_side(k, tiling, staged->side, tile->indices[staged->side][item]);
      }
      lower_each(k, staged->ops);
      VECTOR_PUSH(k->arena, &items[i], lowered(k, staged->value));
    }
  }
  Values next = NO_VALUES;
  for (size_t point = 0; point < DIRECT_POINTS; point++) {
    enter_point(k, tile, point);
    for (size_t i = 0; i < tiling->staged.count; i++) {
      const Staged *staged = &tiling->staged.at[i];
      bind_scalar(k->lowering, staged->value, items[i].at[direct_item(staged->side, point)]);
    }
    Values own = values_take(&totals, tiling->body->yields.count);
    values_append(k->arena, &next, step_point(k, tiling, own));
  }
  return next;
}

static bool takes_steps_in_turn(const Tiling *tiling) {
  bool all_along = tiling->commutes;
  for (size_t i = 0; i < tiling->staged.count; i++) {
    all_along &= tiling->staged.at[i].is_along_loop;
  }
  return all_along;
}

static Values sum_directly(Kernel *k, const DirectTile *tile) {
  const Tiling *tiling = tile->tiling;
  lower_each(k, tiling->levels.at[0].uniform);
  Values totals = NO_VALUES;
  for (size_t point = 0; point < DIRECT_POINTS; point++) {
    enter_point(k, tile, point);
    values_append(k->arena, &totals, lowered_all(k, tiled_totals(tiling)));
  }
  Value *steps = i32(k, lowered(k, tiling->counts.at[0]));
  Value *counter = tiling->counters.at[0];
  // Rows of an odd length start in different banks as they are.
  Value *is_shifted = both(k, boolean(k, takes_steps_in_turn(tiling)), is_multiple(k, steps, 2));
  Value *shift = bit_and(k, lane_id(k), low_mask(k, UNARY(k, OP_CTZ, steps)));
  Value *step = choose(k, is_shifted, shift, 0);
  REPEAT (k, done, steps, VAR(totals), VAR(step)) {
    bind_scalar(k->lowering, counter, cast(k, widen(k, step), counter->type.scalar));
    totals = run_direct_step(k, tile, totals);
    step = add(k, step, 1);
    step = takes_steps_in_turn(tiling) ? choose(k, eq(k, step, steps), 0, step) : step;
  }
  return totals;
}

static void store_directly(Kernel *k, const DirectTile *tile, size_t point, Values totals) {
  const Tiling *tiling = tile->tiling;
  const Op *op = tiling->kernel;
  Value *is_inside = boolean(k, true);
  for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++) {
    Value *position = tile->positions[side][direct_item(side, point)];
    is_inside = both(k, is_inside, lt(k, position, tile->lengths[side]));
    bind_side(k, tiling, side, tile->indices[side][direct_item(side, point)]);
  }
  IF (k, is_inside) {
    if (op->code == OP_SEGMAP) {
      finish_point(k, tiling, totals);
      totals = lowered_all(k, op->regions.at[0]->yields);
    }
    for (size_t i = 0; i < totals.count; i++) {
      array_store(k->builder, lowered_array(k, op->results.at[i]), lowered_all(k, tiling->indices),
                  totals.at[i]);
    }
  }
}

void contract_directly(Kernel *k, const Tiling *tiling, Value *lane, Value *threads) {
  DirectTile tile = {.tiling = tiling};
  Values space = values_copy(k->arena, lowered_sizes(k, tiling, SIDE_NEITHER));
  size_t batch_rank = space.count;
  for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++) {
    tile.sizes[side] = lowered_sizes(k, tiling, side);
    tile.lengths[side] = i32(k, product(k, tile.sizes[side]));
    VECTOR_PUSH(k->arena, &space, widen(k, divide_up(k, tile.lengths[side], DIRECT_SIDE)));
  }
  FOR (k, number, lane, i32(k, product(k, space)), threads) {
    Values at = indices_within(k, space, number);
    bind_side(k, tiling, SIDE_NEITHER, values_take(&at, batch_rank));
    for (Side side = SIDE_ROWS; side <= SIDE_COLUMNS; side++) {
      for (size_t item = 0; item < DIRECT_SIDE; item++) {
        Value *position = i32(k, add(k, at.at[side], mul(k, space.at[batch_rank + side], item)));
        tile.positions[side][item] = position;
        tile.indices[side][item] =
            indices_within(k, tile.sizes[side], min(k, position, sub(k, tile.lengths[side], 1)));
      }
    }
    Values totals = sum_directly(k, &tile);
    for (size_t point = 0; point < DIRECT_POINTS; point++) {
      store_directly(k, &tile, point, values_take(&totals, tiled_totals(tiling).count));
    }
  }
}
