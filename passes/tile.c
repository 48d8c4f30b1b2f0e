// Gives a reduction whose segments read the same elements a version in which a thread takes whole
// segments, and a block shares their reads. A map that only finishes the totals joins that version:
//
//   sums = segreduce(n, m, k) |i, j, l| {      if(n * m is large) {
//     yield mul(a[i, l], b[l, j])                #[tiled] segmap(n, m) |i, j| {
//   }                                     =>       sum = segreduce(k) |l| { ... }
//   segmap(n, m) |i, j| {                          yield add(c[i, j], sum)
//     yield add(c[i, j], sums[i, j])             }
//   }                                          } else { as before }
//
// A map with such a loop in it gets the same two versions.
#include "ir/analysis/costs.h"
#include "ir/analysis/segops.h"
#include "ir/analysis/uses.h"
#include "ir/rewrite.h"
#include "kernels/contraction/tiling.h"
#include "passes/common/idioms.h"
#include "passes/passes.h"

enum {
  DEFAULT_TILE_FROM = 16384,
  // Without rows a thread takes one element, so more are needed to fill a device.
  DEFAULT_TILE_FROM_WITHOUT_ROWS = 32768,
  MIN_SIDE = 16,
  MIN_COLUMNS_WITHOUT_ROWS = 128,
  MIN_STEPS = 4,
};

typedef struct {
  Pass *pass;
  Uses uses;
  Map reductions; // From a map to the reduction that waits to be emitted with it.
  // While a map is being joined to its reduction.
  const Op *reduction;
  Values totals;
} Tiler;

// Whether every use of the total is a read at the map's own point.
static bool is_read_only_by(const Tiler *tiler, const Value *total, const Op *map) {
  Ops users = users_of(&tiler->uses, total);
  const Region *body = map->regions.at[0];
  for (size_t i = 0; i < users.count; i++) {
    const Op *user = users.at[i];
    if (!user || user->code != OP_INDEX ||
        !values_equal(op_group(user, LABEL_AT), body->parameters)) {
      return false;
    }
  }
  return true;
}

// Whether a map is light enough to finish a tile: a thread has a copy of its body for each of its
// elements.
static bool can_follow_loop(const Op *op) {
  return !needs_scratch(op) && region_weight(op->regions.at[0]) < HEAVY_WEIGHT;
}

// The map that follows a reduction and is all that reads its totals, or null. The reduction moves
// down to the map, so nothing may rely on its checks, and nothing between them may update what it
// reads.
static Op *finishing_map(const Tiler *tiler, const Op *reduction) {
  Op *map = reduction->next;
  while (map && (opcode_is_scalar(map->code) || map->code == OP_VIEW)) {
    map = map->next;
  }
  Values space = op_inputs(reduction);
  if (reduction->token || !map || map->code != OP_SEGMAP || op_is_team(map) ||
      !can_follow_loop(map) ||
      !values_equal(op_inputs(map), values_slice(space, 0, space.count - 1))) {
    return NULL;
  }
  for (size_t i = 0; i < reduction->results.count; i++) {
    if (!is_read_only_by(tiler, reduction->results.at[i], map)) {
      return NULL;
    }
  }
  return map;
}

static Value *emit_side_length(Rewriter *rewriter, const Op *kernel, IndexSet axes) {
  Values sizes = values_in_axes(rewriter->values.arena, op_inputs(kernel), axes);
  return emit_product(rewriter->builder, rewritten_all(rewriter, sizes));
}

// Whether the sizes are large enough for the tiled version.
static Value *emit_suits_tiles(Rewriter *rewriter, const Op *kernel, const Tiling *tiling) {
  Builder *builder = rewriter->builder;
  const Tiler *tiler = rewriter->state;
  Value *elements = emit_side_length(rewriter, kernel, (1ULL << tiling->indices.count) - 1);
  Value *steps = rewritten(rewriter, tiling->count);
  if (tiler->pass->settings->versions != VERSIONS_ALL) {
    return emit_immediate(builder, OP_GT, steps, 0);
  }
  bool has_rows = tiling->sides[SIDE_ROWS] != 0;
  int64_t fallback = has_rows ? DEFAULT_TILE_FROM : DEFAULT_TILE_FROM_WITHOUT_ROWS;
  Value *suits = emit_threshold(builder, kernel, "tile", elements, fallback);
  suits = emit_and(builder, suits, emit_immediate(builder, OP_GE, steps, MIN_STEPS));
  for (Side side = has_rows ? SIDE_ROWS : SIDE_COLUMNS; side <= SIDE_COLUMNS; side++) {
    Value *length = emit_side_length(rewriter, kernel, tiling->sides[side]);
    int64_t min_length = has_rows ? MIN_SIDE : MIN_COLUMNS_WITHOUT_ROWS;
    suits = emit_and(builder, suits, emit_immediate(builder, OP_GE, length, min_length));
  }
  return suits;
}

static bool read_total(Rewriter *rewriter, Op *op) {
  const Tiler *tiler = rewriter->state;
  if (op->code != OP_INDEX || op->operands.at[0]->op != tiler->reduction) {
    return false;
  }
  rewrite_bind(rewriter, op->results.at[0], tiler->totals.at[op->operands.at[0]->position]);
  return true;
}

// The tiled version of a reduction: a segmap over its segments, with the reduction as a loop inside
// and then the body of `map`, which may be null.
static Values emit_by_segments(Rewriter *rewriter, const Op *reduction, const Op *map) {
  Tiler *tiler = rewriter->state;
  Builder *builder = rewriter->builder;
  Values space = rewritten_all(rewriter, op_inputs(reduction));
  segmap_begin(builder, values_slice(space, 0, space.count - 1))->attributes.flags |= FLAG_TILED;
  Values indices = builder->region->parameters;
  Op *loop = segop_begin_like(builder, reduction, values_drop(space, space.count - 1),
                              rewritten_all(rewriter, op_group(reduction, LABEL_INIT)));
  Values point = values_concat(tiler->pass->scratch, indices, builder->region->parameters);
  region_end(builder, inline_region(rewriter, reduction->regions.at[0], point));
  clone_region(rewriter, loop, op_operator(reduction));
  tiler->reduction = reduction;
  tiler->totals = op_end(builder, loop);
  rewriter->hook = read_total;
  Values yields = map ? inline_region(rewriter, map->regions.at[0], indices) : tiler->totals;
  rewriter->hook = NULL;
  return body_end(builder, yields);
}

static void emit_both(Rewriter *rewriter, Op *kernel, Op *map) {
  const Tiler *tiler = rewriter->state;
  Builder *builder = rewriter->builder;
  pass_remark(tiler->pass, REMARK_DONE, kernel->attributes.location,
              "%s has a tiled version, which runs if it is large enough", source_name(kernel));
  builder->attributes.location = kernel->attributes.location;
  Tiling *tiling = find_tiling(tiler->pass->scratch, kernel);
  Op *branch = if_begin(builder, emit_suits_tiles(rewriter, kernel, tiling));
  if (kernel->code == OP_SEGREDUCE) {
    if_else(builder, branch, emit_by_segments(rewriter, kernel, map));
  } else {
    Op *tiled = clone_op(rewriter, kernel);
    tiled->attributes.flags |= FLAG_TILED;
    if_else(builder, branch, tiled->results);
  }
  Op *last = clone_op(rewriter, kernel);
  last = map ? clone_op(rewriter, map) : last;
  Values results = body_end(builder, last->results);
  inherit_names(results, (map ? map : kernel)->results);
  rewrite_bind_all(rewriter, (map ? map : kernel)->results, results);
}

static bool can_be_tiled(Arena *arena, const Op *op) {
  return (op->code == OP_SEGMAP || op->code == OP_SEGREDUCE) &&
         !op_has_flag(op, FLAG_TEAM | FLAG_SEQUENTIAL) && !needs_scratch(op) &&
         find_tiling(arena, op);
}

static void tile_kernel(Rewriter *rewriter, Op *op) {
  Tiler *tiler = rewriter->state;
  Op *reduction = map_get(&tiler->reductions, op);
  if (reduction) {
    emit_both(rewriter, reduction, op);
    return;
  }
  if (!op_is_segop(op) || !can_be_tiled(tiler->pass->scratch, op)) {
    clone_op(rewriter, op);
    return;
  }
  Op *map = op->code == OP_SEGREDUCE ? finishing_map(tiler, op) : NULL;
  if (map) {
    map_put(&tiler->reductions, map, op);
  } else {
    emit_both(rewriter, op, NULL);
  }
}

// What is inside a kernel or an accumulator's operator is copied as it is.
static bool tile_op(Rewriter *rewriter, Op *op) {
  if (!op_is_segop(op) && op->code != OP_OPEN) {
    return false;
  }
  rewriter->hook = NULL;
  tile_kernel(rewriter, op);
  rewriter->hook = tile_op;
  return true;
}

void pass_tile(Pass *pass, Function *function) {
  if (pass->settings->versions == VERSIONS_FLAT) {
    return;
  }
  Tiler tiler = {
      .pass = pass, .uses = uses_find(pass->scratch, function), .reductions.arena = pass->scratch};
  rewrite_function(pass->module, function, pass->scratch, tile_op, &tiler);
}
