// Groups join only maps over one space. This gives a producer and its consumer one, where they
// differ only in how their axes are written. A map over joined axes becomes a nest like the other:
//
//   ys = segmap(b) { segmap(n) {...} }       ys = segmap(b) { segmap(n) {...} }
//   rows = reshape(ys; shape: b * n)     =>  zs = segmap(b) |i| { segmap(n) |j| { f(ys[i, j]) } }
//   segmap(b * n) |p| { f(rows[p]) }         reshape(zs; shape: b * n)
//
// And a map of one element, of which only that is read, gives way to its body:
//
//   ys = segmap(1) { segmap(m) {...} }   =>  row = segmap(m) {...}
//   segmap(m) |j| { f(ys[0, j]) }            segmap(m) |j| { f(row[j]) }
#include "passes/fuse/fuse.h"

#include "ir/analysis/digits.h"
#include "ir/analysis/segops.h"
#include "ir/analysis/uses.h"
#include "ir/guards.h"
#include "ir/modest.h"
#include "ir/walk.h"
#include "passes/common/idioms.h"
#include "passes/common/positions.h"
#include "passes/common/trust.h"

typedef struct {
  Fusion *fusion;
  Arena *arena;
  Uses uses;  // Found when a map of one element first needs them.
  Map splits; // From a map to the Values that its axis is split into.
  Map units;  // The maps of one element that give way.
} SpaceMatcher;

static bool is_plain_map(const Op *op) {
  return op && op->code == OP_SEGMAP && op_inputs(op).count == 1 &&
         !op_has_flag(op, SCHEDULE_FLAGS | COMPILER_FLAGS | FLAG_DENSE);
}

// The index of the row that the op reads, if it keeps to one. Otherwise null. The op may be null.
static Value *row_read_by(const Op *op) {
  if (!op || (op->code != OP_INDEX && op->code != OP_VIEW)) {
    return NULL;
  }
  Values axes = op_group(op, LABEL_AXES);
  for (size_t k = 0; k < axes.count; k++) {
    if (value_is_integer(axes.at[k], 0)) {
      return NULL;
    }
  }
  return op_group(op, op->code == OP_INDEX ? LABEL_AT : LABEL_START).at[0];
}

// The plain map whose index this is, or null.
static Op *map_of_index(const Value *value) {
  Op *op = value->kind == VALUE_PARAMETER ? value->region->parent : NULL;
  return is_plain_map(op) ? op : NULL;
}

static bool has_own_sizes(const Op *map) {
  for (size_t i = 0; i < map->results.count; i++) {
    for (size_t axis = 0; axis < value_rank(map->results.at[i]); axis++) {
      if (value_owns_size(map->results.at[i], axis)) {
        return true;
      }
    }
  }
  return false;
}

// Joined axes.

// The sizes of the nest's first levels, if the reshape joins just those into its first axis.
static Values joined_levels(Arena *arena, const Op *reshape) {
  const Value *row = reshape->operands.at[0];
  Values from = row->type.sizes;
  Values to = op_group(reshape, LABEL_SHAPE);
  if (from.count <= to.count) {
    return NO_VALUES;
  }
  Values joined = values_take(&from, from.count - to.count + 1);
  for (size_t i = 0; i < joined.count; i++) {
    if (!is_plain_map(row->op)) {
      return NO_VALUES;
    }
    row = row->op->regions.at[0]->yields.at[row->position];
  }
  return values_equal(from, values_drop(to, 1)) ? values_copy(arena, joined) : NO_VALUES;
}

// If the value is the row-major position of a point of a nest: its outermost map. `sizes` then
// gains those of its levels. Otherwise null.
static Op *nest_of_position(Arena *arena, const Value *position, Values *sizes) {
  Op *level = map_of_index(position);
  Op *nest = level;
  const Op *sum = value_defined_by(position, OP_ADD);
  for (size_t side = 0; sum && side < 2 && !nest; side++) {
    level = map_of_index(sum->operands.at[side]);
    const Value *rows =
        level ? other_factor(sum->operands.at[1 - side], level->operands.at[0]) : NULL;
    nest = rows ? nest_of_position(arena, rows, sizes) : NULL;
  }
  if (nest) {
    VECTOR_PUSH(arena, sizes, level->operands.at[0]);
  }
  return nest;
}

static bool can_split(const SpaceMatcher *matcher, const Op *map, Values sizes) {
  const Aliases *aliases = &matcher->fusion->aliases;
  for (size_t i = 0; i < sizes.count; i++) {
    const Op *maker = value_binder(sizes.at[i])->op;
    bool is_ready = !maker || op_span(aliases, maker).last < op_span(aliases, map).first;
    if (!is_ready || !is_known_on_host(sizes.at[i]) || !is_plainly_natural(sizes.at[i])) {
      return false;
    }
  }
  for (size_t i = 0; i < map->results.count; i++) {
    if (value_rank(map->results.at[i]) + sizes.count > MAX_SOURCE_RANK) {
      return false;
    }
  }
  return sizes.count > 1 && !has_own_sizes(map) &&
         size_products_equal(matcher->arena, size_product(matcher->arena, sizes),
                             size_product(matcher->arena, op_inputs(map)));
}

static bool is_combining(const Op *op) {
  return op_is_segop(op) && op_operator(op);
}

// Nests that only map need no split: they are flat after extraction, and fuse then.
static void propose_split(SpaceMatcher *matcher, const Op *map, const Op *nest, Values sizes) {
  if (is_plain_map(map) && nest && map->parent == nest->parent && !op_is_in_thread(map) &&
      !map_get(&matcher->splits, map) && can_split(matcher, map, sizes) &&
      (op_holds(map, is_combining) || op_holds(nest, is_combining))) {
    Values *kept = ARENA_NEW(matcher->arena, Values);
    *kept = sizes;
    map_put(&matcher->splits, map, kept);
  }
}

// Either the consumer or the producer may be the map over joined axes.
static void note_read(SpaceMatcher *matcher, const Op *source, const Value *row) {
  if (source->code == OP_RESHAPE) {
    propose_split(matcher, map_of_index(row), source->operands.at[0]->op,
                  joined_levels(matcher->arena, source));
  } else {
    Values sizes = NO_VALUES;
    const Op *nest = nest_of_position(matcher->arena, row, &sizes);
    propose_split(matcher, source, nest, sizes);
  }
}

// The simplifier takes the positions apart again where a reshape is read.
static void emit_split(Rewriter *rewriter, const Op *map, Values sizes) {
  Builder *builder = rewriter->builder;
  Arena *arena = rewriter->values.arena;
  Values indices = NO_VALUES;
  for (size_t i = 0; i < sizes.count; i++) {
    segop_begin_like(builder, map, values_slice(sizes, i, 1), NO_VALUES);
    values_append(arena, &indices, builder->region->parameters);
  }
  Values arrays = inline_region(rewriter, map->regions.at[0],
                                VALUES(emit_flat_position(builder, sizes, indices)));
  for (size_t i = 0; i < sizes.count; i++) {
    arrays = body_end(builder, arrays);
  }
  inherit_names(arrays, map->results);
  emit_as_proved(builder);
  for (size_t i = 0; i < arrays.count; i++) {
    Values shape = values_concat(arena, rewritten_all(rewriter, op_inputs(map)),
                                 values_drop(arrays.at[i]->type.sizes, sizes.count));
    rewrite_bind(rewriter, map->results.at[i],
                 emit_with(builder, OP_RESHAPE, VALUES(arrays.at[i]), LABEL_SHAPE, shape));
  }
}

// Maps of one element.

// On the host, the body must be another level of the nest, or it would lose its team version.
static bool is_unit_nest(const Op *op) {
  if (!is_plain_map(op) || !value_is_integer(op->operands.at[0], 1) ||
      !region_holds(op->regions.at[0], op_is_segop)) {
    return false;
  }
  if (op_is_inside_segop(op)) {
    return true;
  }
  size_t levels = 0;
  FOR_EACH_OP (inner, op->regions.at[0]) {
    levels += inner->code == OP_SEGMAP;
    if (inner->code != OP_SEGMAP && inner->code != OP_VIEW && !op_is_guard(inner) &&
        !(opcode_is_scalar(inner->code) && !op_calls_library(inner))) {
      return false;
    }
  }
  return levels == 1;
}

static bool is_only_read_by_row(SpaceMatcher *matcher, const Op *map) {
  if (!matcher->uses.users.arena) {
    matcher->uses = uses_find(matcher->arena, matcher->fusion->function);
  }
  for (size_t i = 0; i < map->results.count; i++) {
    Ops users = users_of(&matcher->uses, map->results.at[i]);
    for (size_t k = 0; k < users.count; k++) {
      if (!row_read_by(users.at[k])) {
        return false;
      }
    }
  }
  return true;
}

// The step.

static bool note_op(Op *op, void *state) {
  SpaceMatcher *matcher = state;
  const Value *row = row_read_by(op);
  if (row && op->operands.at[0]->op) {
    note_read(matcher, op->operands.at[0]->op, row);
  } else if (is_unit_nest(op) && !has_own_sizes(op) && is_only_read_by_row(matcher, op)) {
    set_add(&matcher->units, op);
  }
  return false;
}

static bool match_op(Rewriter *rewriter, Op *op) {
  const SpaceMatcher *matcher = rewriter->state;
  const Values *sizes = map_get(&matcher->splits, op);
  const Value *array = row_read_by(op) ? op->operands.at[0] : NULL;
  if (set_has(&matcher->units, op)) {
    inline_region_guarded(rewriter, op->regions.at[0], VALUES(literal_i64(rewriter->builder, 0)));
  } else if (array && array->op && set_has(&matcher->units, array->op)) {
    Value *row = rewritten(rewriter, array->op->regions.at[0]->yields.at[array->position]);
    mark_trusted(rewriter->builder->guards);
    rewrite_bind(rewriter, op->results.at[0], emit_read_of_row(rewriter, op, row));
  } else if (sizes) {
    emit_split(rewriter, op, rewritten_all(rewriter, *sizes));
  } else {
    return false;
  }
  return true;
}

bool match_spaces(Fusion *fusion) {
  Arena *arena = fusion->pass->scratch;
  SpaceMatcher matcher = {fusion, arena, .splits.arena = arena, .units.arena = arena};
  walk_region(fusion->function->body, note_op, &matcher);
  if (matcher.splits.count + matcher.units.count == 0) {
    return false;
  }
  rewrite_function(fusion->pass->module, fusion->function, arena, match_op, &matcher);
  wait_for_trusted_checks(fusion->function, arena);
  return true;
}
