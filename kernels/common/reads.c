#include "kernels/common/reads.h"

#include "ir/walk.h"

static bool is_space_index(const Value *value, const Region *body, size_t rank) {
  return value->kind == VALUE_PARAMETER && value->region == body && value->position < rank;
}

typedef struct {
  AccessPattern *pattern;
  Values indices;
  AffineAnalysis affine;
} AccessSurvey;

// Adds a read to those along or across the space, if it is an AffineRead of either kind.
static void classify_read(Arena *arena, const AccessSurvey *survey, Op *read) {
  const Region *body = read->parent;
  size_t rank = survey->indices.count;
  Values indices = op_group(read, LABEL_AT);
  Values leading = values_slice(indices, 0, indices.count - 1);
  AffineForm last = affine_form(&survey->affine, indices.at[leading.count]);
  const Value *moving = affine_shifted_variable(last);
  if (value_is_inside(read->operands.at[0], body) || !moving ||
      !is_space_index(moving, body, rank)) {
    return;
  }
  for (size_t i = 0; i < leading.count; i++) {
    if (value_is_inside(leading.at[i], body) && !is_space_index(leading.at[i], body, rank)) {
      return;
    }
  }
  AffineRead found = {read, moving->position, last};
  bool leads_with_last = values_contain(leading, body->parameters.at[rank - 1]);
  if (found.axis == rank - 1 && !leads_with_last) {
    VECTOR_PUSH(arena, &survey->pattern->along, found);
  } else if (found.axis != rank - 1 && leads_with_last) {
    VECTOR_PUSH(arena, &survey->pattern->across, found);
  }
}

bool is_among(AffineReads reads, const Op *op) {
  for (size_t i = 0; i < reads.count; i++) {
    if (reads.at[i].op == op) {
      return true;
    }
  }
  return false;
}

// Looks at what the body does with its indices, apart from the reads along the space.
static bool survey_op(Op *op, void *state) {
  const AccessSurvey *survey = state;
  AccessPattern *pattern = survey->pattern;
  if (is_among(pattern->along, op)) {
    pattern->is_flat &= values_equal(op_group(op, LABEL_AT), survey->indices);
    return false;
  }
  pattern->is_flat &= !values_contain_any(op->operands, survey->indices);
  for (size_t i = 0; i < op->regions.count; i++) {
    pattern->is_flat &= !values_contain_any(op->regions.at[i]->yields, survey->indices);
  }
  bool moves =
      (affine_motion(&survey->affine, op->operands).direct >> (survey->indices.count - 1)) & 1;
  bool overwrites =
      op->code == OP_CONTRIBUTE && !op_operator(accumulator_scope(op->operands.at[0]));
  pattern->is_scattered |= overwrites || (moves && op->code == OP_INDEX);
  return false;
}

AccessPattern find_access_pattern(Arena *arena, const Region *body, size_t rank) {
  Values indices = values_slice(body->parameters, 0, rank);
  AccessPattern pattern = {.is_flat = !values_contain_any(body->yields, indices),
                           .widest_bytes = 1,
                           .weight = region_weight(body)};
  AccessSurvey survey = {&pattern, indices, affine_analyse(arena, body)};
  FOR_EACH_OP (op, body) {
    if (op->code == OP_INDEX) {
      classify_read(arena, &survey, op);
    }
  }
  for (size_t i = 0; i < pattern.along.count; i++) {
    size_t bytes = scalar_bytes(pattern.along.at[i].op->results.at[0]->type.scalar);
    pattern.widest_bytes = bytes > pattern.widest_bytes ? bytes : pattern.widest_bytes;
  }
  walk_region(body, survey_op, &survey);
  return pattern;
}

AffineReads find_column_reads(Arena *arena, const Region *body, size_t rank) {
  AccessPattern pattern = find_access_pattern(arena, body, rank);
  AffineReads reads = {0};
  for (size_t i = 0; i < pattern.across.count; i++) {
    if (pattern.across.at[i].axis == rank - 2) {
      VECTOR_PUSH(arena, &reads, pattern.across.at[i]);
    }
  }
  return reads.count > pattern.along.count ? reads : (AffineReads){0};
}

Host read_shift(HostCode *host, AffineRead read) {
  return as_host(emit_affine_coefficient(&host->lowering->rewriter, read.last, NULL));
}

// A read is made ahead of the checks that guard it, so the host makes sure that none would fail.
static Host read_is_in_bounds(HostCode *host, AffineRead read, Hosts sizes, Host shift) {
  HostArray array = lowered_array(host, read.op->operands.at[0]);
  Values indices = op_group(read.op, LABEL_AT);
  Host room = sub(host, hosts_last(array.sizes), shift);
  Host holds = both(host, le(host, sizes.at[read.axis], room), ge(host, shift, 0));
  for (size_t axis = 0; axis + 1 < indices.count; axis++) {
    Value *index = indices.at[axis];
    Host fits = index->region == read.op->parent
                    ? le(host, sizes.at[index->position], array.sizes.at[axis])
                    : in_range(host, lowered(host, index), array.sizes.at[axis]);
    holds = both(host, holds, fits);
  }
  return holds;
}

Host read_is_vectorisable(HostCode *host, AffineRead read, Hosts sizes, bool is_flat,
                          size_t width) {
  HostArray array = lowered_array(host, read.op->operands.at[0]);
  Host shift = read_shift(host, read);
  Host holds = read_is_in_bounds(host, read, sizes, shift);
  holds = both(host, holds, eq(host, hosts_last(array.strides), 1));
  for (size_t axis = 0; axis + 1 < array.strides.count; axis++) {
    Host stride = array.strides.at[axis];
    Host suits = is_flat ? eq(host, stride, product(host, hosts_drop(sizes, axis + 1)))
                         : is_multiple(host, stride, width);
    holds = both(host, holds, suits);
  }
  Host first = as_host(advance(host, host_pointer(array), shift).address);
  return both(host, holds, is_aligned(host, first, width * scalar_bytes(array.scalar)));
}

Values read_indices(Kernel *k, AffineRead read, Values indices) {
  Values at = values_copy(k->arena, op_group(read.op, LABEL_AT));
  size_t last = at.count - 1;
  for (size_t axis = 0; axis < last; axis++) {
    Value *index = at.at[axis];
    at.at[axis] =
        index->region == read.op->parent ? indices.at[index->position] : lowered(k, index);
  }
  at.at[last] = add(k, indices.at[read.axis],
                    emit_affine_coefficient(&k->lowering->rewriter, read.last, NULL));
  return at;
}

Values load_contiguous(Kernel *k, const Op *read, Values at, size_t width) {
  Array array = lowered_array(k, read->operands.at[0]);
  array.strides = values_copy(k->arena, array.strides);
  array.strides.at[array.strides.count - 1] = i64(k, 1);
  return load_vector(k, element_to_read(k->lowering, array, at), 0, width);
}

Values read_vector(Kernel *k, AffineRead read, Values indices, size_t width) {
  return load_contiguous(k, read.op, read_indices(k, read, indices), width);
}

void lower_body(Kernel *k, const Region *body, AffineReads reads) {
  FOR_EACH_OP (op, body) {
    if (!is_among(reads, op)) {
      lower_op(k->lowering, op);
    }
  }
}
