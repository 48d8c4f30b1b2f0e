#include "passes/common/distribution/row_loops.h"

#include "ir/walk.h"
#include "passes/common/distribution/plan.h"

enum {
  MAX_PRODUCT_DEPTH = 3
};

// A count without the literals that are added to it or limit it: m for max(m - 1, 0).
static const Value *without_margins(const Value *count) {
  while ((op_is_addition(count->op) || value_defined_by(count, OP_MAX)) &&
         count->op->operands.at[1]->kind == VALUE_LITERAL) {
    count = count->op->operands.at[0];
  }
  return count;
}

// Whether the count is about the size, or has a factor that is. `depth` limits the search.
static bool reaches_size(const Value *count, const Value *size, int depth) {
  count = without_margins(count);
  if (count->kind == VALUE_LITERAL && size->kind == VALUE_LITERAL) {
    return value_integer(count) >= value_integer(size) / 2;
  }
  const Op *product = depth > 0 ? value_defined_by(count, OP_MUL) : NULL;
  return count == size || (product && (reaches_size(product->operands.at[0], size, depth - 1) ||
                                       reaches_size(product->operands.at[1], size, depth - 1)));
}

static bool has_count(Op *op, void *size) {
  Values counts = op->code == OP_FOR || op_is_segop(op) ? op_inputs(op) : NO_VALUES;
  for (size_t i = 0; i < counts.count; i++) {
    if (reaches_size(counts.at[i], without_margins(size), MAX_PRODUCT_DEPTH)) {
      return true;
    }
  }
  return false;
}

bool counts_to(Op *op, const Value *size) {
  return walk_op(op, has_count, (void *)size);
}

// The sizes, less the first that the loop goes along, and those that are tiny. The inner loop of a
// triangle counts for as much as the outer.
static Values sizes_left(Arena *arena, const Op *op, Values sizes) {
  const Value *count = op->code == OP_FOR ? without_margins(op->operands.at[0]) : NULL;
  count = count && counter_limit(count) ? counter_limit(count) : count;
  Values left = NO_VALUES;
  for (size_t i = 0; i < sizes.count; i++) {
    if (count && reaches_size(count, without_margins(sizes.at[i]), MAX_PRODUCT_DEPTH)) {
      count = NULL;
    } else if (!is_tiny(values_slice(sizes, i, 1))) {
      VECTOR_PUSH(arena, &left, sizes.at[i]);
    }
  }
  return left;
}

// Whether the op is a nest of loops with a step for about each point of this space.
static bool covers_space(Arena *arena, const Op *op, Values sizes) {
  if (!op_is_loop(op)) {
    return false;
  }
  Values left = sizes_left(arena, op, sizes);
  FOR_EACH_OP (inner, loop_body(op)) {
    if (left.count > 0 && covers_space(arena, inner, left)) {
      return true;
    }
  }
  return left.count == 0;
}

bool is_light(const Op *op) {
  if (op->code == OP_SEGMAP) {
    return !region_contains_trait(op->regions.at[0], TRAIT_REPEATS);
  }
  return op->regions.count == 0 && op->code != OP_CLOSE;
}

static bool is_covered(Arena *arena, const Region *region, Values sizes) {
  FOR_EACH_OP (op, region) {
    if (covers_space(arena, op, sizes)) {
      return true;
    }
  }
  return false;
}

typedef struct {
  Arena *arena;
  const Op *kernel;
  WorkSizes sizes_of;
} RowLoopSearch;

static bool outweighs_loops(Op *op, void *state) {
  const RowLoopSearch *search = state;
  Values sizes = search->sizes_of(op, search->kernel);
  if (sizes.count == 0) {
    return false;
  }
  bool is_heavy = op_is_kernel(op) && (op_is_ordering(op) || !is_light(op));
  return is_heavy || any_is_inside_op(sizes, search->kernel) ||
         !is_covered(search->arena, op->parent, sizes);
}

bool is_outweighed_by_loops(Arena *arena, const Op *kernel, WorkSizes sizes_of) {
  return !walk_region(kernel->regions.at[0], outweighs_loops,
                      &(RowLoopSearch){arena, kernel, sizes_of});
}
