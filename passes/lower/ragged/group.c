// What each thread does for its own segment of a ragged op: the prologue, its place among the
// group's elements, and the epilogue.
#include "passes/lower/ragged/ragged.h"

#include "ir/walk.h"

enum {
  // One word is scanned. It has a length above a count of segments with elements.
  COUNT_BITS = 9,
  LONGEST_SEGMENT_LOG2 = 36,
  DEFAULT_THREAD_LENGTH = 1,
  // How many times longer a thread's segment may be if its accesses coalesce, and if it also keeps
  // in step with its neighbour.
  COALESCED_FACTOR = 32,
  IN_STEP_FACTOR = 256,
};

void bind_context(const Group *group, const Context *context, Values scalars) {
  Rewriter *rewriter = &group->kernel->device->rewriter;
  rewrite_bind_all(rewriter, context->scalars, values_slice(scalars, 0, context->scalars.count));
  for (size_t i = 0; i < context->views.count; i++) {
    rewrite_op(rewriter, context->views.at[i]);
  }
}

static Value *own_lane(const Group *group) {
  return emit_immediate(group->builder, OP_AND, kernel_thread(group->kernel), WARP_SIZE - 1);
}

static Value *host_shift(const Group *group, Stream stream) {
  Lowering *host = group->ragged->host;
  return stream.shift ? lowered(host, stream.shift) : literal_i64(host->builder, 0);
}

static Value *read_if(const Group *group, Stream stream, Value *condition, Value *otherwise) {
  Builder *builder = group->builder;
  Lowering *device = group->kernel->device;
  Array array = lowered_array(device, stream.op->operands.at[0]);
  Values indices = stream_indices(device, stream, VALUES(group->segment));
  Op *guard = if_begin(builder, emit_and(builder, condition, array_holds(builder, array, indices)));
  Value *address = array_element(builder, array, indices);
  if_else(builder, guard, emit_loads(builder, address, array.scalar, 1, array.is_read_only));
  return body_end(builder, VALUES(otherwise)).at[0];
}

// Another lane of the warp has most likely read the element through the `earlier` stream.
static Value *read_after(const Group *group, Stream stream, Stream earlier) {
  Builder *host = group->ragged->host->builder;
  Builder *builder = group->builder;
  Value *distance = emit_sub(host, host_shift(group, stream), host_shift(group, earlier));
  distance =
      emit_immediate(host, OP_MIN, emit_immediate(host, OP_MAX, distance, -WARP_SIZE), WARP_SIZE);
  distance = kernel_import(group->kernel, emit_cast(host, distance, SCALAR_I32));
  Value *source = emit_add(builder, own_lane(group), distance);
  Value *lane = emit_immediate(builder, OP_AND, source, WARP_SIZE - 1);
  Value *read = lowered(group->kernel->device, earlier.op->results.at[0]);
  Value *shuffled = emit_binary(builder, OP_SHUFFLE, read, lane);
  return read_if(group, stream, emit_binary(builder, OP_NE, source, lane), shuffled);
}

static bool is_in_prologue(const Group *group, const Op *op) {
  while (op && op != group->ragged->inner) {
    op = op->next;
  }
  return op != NULL;
}

// Reads offsets[i] and offsets[i + 1], and their like, with one load. Returns the reads it has
// made.
static Map read_neighbours(const Group *group) {
  Lowering *device = group->kernel->device;
  Streams streams = analyse_accesses(device->arena, group->ragged->segmap->regions.at[0], 1).along;
  Map done = {.arena = device->arena};
  Map first_reads = {.arena = device->arena};
  for (size_t i = 0; i < streams.count; i++) {
    Stream *stream = &streams.at[i];
    const Value *array = stream->op->operands.at[0];
    if (value_rank(array) > 1 || !is_in_prologue(group, stream->op)) {
      continue;
    }
    const Stream *first = map_get(&first_reads, array);
    if (!first) {
      map_put(&first_reads, array, stream);
      continue;
    }
    if (set_add(&done, first->op)) {
      Value *zero = module_literal(group->builder->module, array->type.scalar, 0);
      rewrite_bind(&device->rewriter, first->op->results.at[0],
                   read_if(group, *first, literal_bool(group->builder, true), zero));
    }
    set_add(&done, stream->op);
    rewrite_bind(&device->rewriter, stream->op->results.at[0], read_after(group, *stream, *first));
  }
  return done;
}

static void run_prologue(Group *group) {
  const Ragged *ragged = group->ragged;
  Builder *builder = group->builder;
  Lowering *device = group->kernel->device;
  const Region *body = ragged->segmap->regions.at[0];
  rewrite_bind(&device->rewriter, body->parameters.at[0], group->segment);
  Map done = read_neighbours(group);
  Values kept = values_concat(device->arena,
                              VALUES(literal_bool(builder, true), ragged->inner->operands.at[0]),
                              ragged->of_segment.scalars);
  Values nothing = literal_zeros(builder, kept);

  Value *count = lowered(device, ragged->segmap->operands.at[0]);
  Op *guard = if_begin(builder, emit_binary(builder, OP_LT, group->segment, count));
  region_begin(builder, op_begin(builder, OP_ATTEMPT, nothing));
  for (Op *op = body->first; op != ragged->inner; op = op->next) {
    if (!set_has(&done, op)) {
      rewrite_op(&device->rewriter, op);
    }
  }
  kept = lowered_all(device, kept);
  Value *limit = literal_i64(builder, INT64_C(1) << LONGEST_SEGMENT_LOG2);
  emit_check(builder, emit_in_range(builder, kept.at[1], limit),
             VALUES(literal_string(builder, "a size that varies within a map is too large: "),
                    kept.at[1]));
  if_else(builder, guard, body_end(builder, kept));
  kept = body_end(builder, nothing);
  group->is_sound = kept.at[0];
  group->length = kept.at[1];
  group->scalars = values_drop(kept, 2);
}

static Value *first_read(const Group *group) {
  Builder *builder = group->builder;
  Lowering *device = group->kernel->device;
  Streams streams = analyse_accesses(device->arena, group->ragged->inner->regions.at[0], 1).along;
  if (streams.count == 0) {
    return NULL;
  }
  bind_context(group, &group->ragged->of_elements, group->scalars);
  Array array = lowered_array(device, streams.at[0].op->operands.at[0]);
  Values indices = stream_indices(device, streams.at[0], VALUES(literal_i64(builder, 0)));
  Value *address = emit_bitcast(builder, array_element(builder, array, indices), SCALAR_U64);
  address = emit_immediate(builder, OP_DIV, address, (int64_t)scalar_bytes(array.scalar));
  return emit_cast(builder, address, SCALAR_I32);
}

static Value *of_neighbour(const Group *group, Value *value) {
  Value *beside = emit_immediate(group->builder, OP_XOR, own_lane(group), 1);
  return emit_binary(group->builder, OP_SHUFFLE, value, beside);
}

// Whether a warp's accesses coalesce with a thread for each segment, as for sliding windows.
static Value *threads_coalesce(const Group *group) {
  Value *start = group->first_read;
  Builder *builder = group->builder;
  const Op *inner = group->ragged->inner;
  for (size_t i = 0; i < inner->regions.count; i++) {
    if (region_contains(inner->regions.at[i], OP_CONTRIBUTE)) {
      return literal_bool(builder, false);
    }
  }
  if (!start) {
    return literal_bool(builder, true);
  }
  Value *distance = emit_sub(builder, of_neighbour(group, start), start);
  return emit_immediate(builder, OP_LE, emit_unary(builder, OP_ABS, distance), 1);
}

static Value *suits_a_thread(const Group *group) {
  Builder *host = group->ragged->host->builder;
  Builder *builder = group->builder;
  if (group->ragged->host->pass->settings->versions == VERSIONS_FLAT) {
    return emit_immediate(builder, OP_EQ, group->length, 0);
  }
  Value *longest =
      emit_tuning(host, "flatten.thread_length", literal_i64(host, DEFAULT_THREAD_LENGTH));
  longest = emit_immediate(host, OP_MIN, longest, INT64_C(1) << LONGEST_SEGMENT_LOG2);
  Value *length = emit_cast(builder, group->length, SCALAR_I32);
  Value *is_in_step = emit_binary(builder, OP_EQ, of_neighbour(group, length), length);
  Value *factor = emit_select(builder, is_in_step, literal_i64(builder, IN_STEP_FACTOR),
                              literal_i64(builder, COALESCED_FACTOR));
  factor = emit_select(builder, threads_coalesce(group), factor, literal_i64(builder, 1));
  longest = emit_mul(builder, kernel_import(group->kernel, longest), factor);
  return emit_binary(builder, OP_LE, group->length, longest);
}

Value *group_suits_threads(const Group *group) {
  Builder *builder = group->builder;
  Value *is_unsuited = emit_unary(builder, OP_NOT, suits_a_thread(group));
  return emit_unary(builder, OP_NOT, emit_any_lane(builder, is_unsuited, NULL));
}

static Value *count_in(Builder *builder, Value *word) {
  return emit_immediate(builder, OP_AND, emit_cast(builder, word, SCALAR_I32),
                        (1 << COUNT_BITS) - 1);
}

static Value *length_in(Builder *builder, Value *word) {
  return emit_cast(builder, emit_immediate(builder, OP_SHR, word, COUNT_BITS), SCALAR_I64);
}

// In a matrix of compressed rows each segment follows the one before, so a gap that aligns the
// first aligns them all.
static Value *own_gap(const Group *group) {
  Builder *builder = group->builder;
  Value *none = literal_i32(builder, 0);
  if (!group->first_read || group->ragged->has_fixed_order) {
    return none;
  }
  Value *is_first = emit_immediate(builder, OP_EQ, kernel_thread(group->kernel), 0);
  return emit_select(builder, is_first,
                     emit_immediate(builder, OP_AND, group->first_read, WARP_SIZE - 1), none);
}

void place_segments(Group *group, Scalar scalar) {
  Builder *builder = group->builder;
  Value *length = group->length;
  if (scalar == SCALAR_I32) {
    length = emit_immediate(builder, OP_MIN, length, group->ragged->unit_size + 1);
  }
  Value *gap = emit_cast(builder, own_gap(group), scalar);
  Value *word = emit_add(builder, emit_cast(builder, length, scalar), gap);
  Value *is_filled = emit_immediate(builder, OP_GT, group->length, 0);
  word = emit_immediate(builder, OP_SHL, word, COUNT_BITS);
  word = emit_or(builder, word, emit_cast(builder, is_filled, scalar));

  Op *scan = op_begin(builder, OP_BLOCK_SCAN, VALUES(word));
  op_add(builder->module, scan, LABEL_INIT, VALUES(literal_integer(builder, scalar, 0)));
  Values sums = body_end(builder, VALUES(emit(builder, OP_ADD, region_begin(builder, scan))));
  Value *before = length_in(builder, sums.at[0]);
  group->begin = emit_add(builder, before, emit_cast(builder, gap, SCALAR_I64));
  group->rank = count_in(builder, sums.at[0]);
  group->end = length_in(builder, sums.at[1]);
  group->filled = count_in(builder, sums.at[1]);
}

Group group_begin(const Ragged *ragged, Kernel *kernel, Value *number) {
  Builder *builder = kernel->device->builder;
  Group group = {.ragged = ragged, .kernel = kernel, .builder = builder};
  group.combiner = (Combiner){.kernel = kernel, .region = op_operator(ragged->inner)};
  group.combiner.neutral = lowered_all(kernel->device, op_group(ragged->inner, LABEL_INIT));
  Value *first = emit_immediate(builder, OP_MUL, number, ragged->blocking.threads);
  group.segment = emit_add(builder, first, emit_cast(builder, kernel_thread(kernel), SCALAR_I64));
  run_prologue(&group);
  group.first_read = first_read(&group);
  return group;
}

Values run_element(const Group *group, const Region *region, Values arguments) {
  bool is_body = region == group->ragged->inner->regions.at[0];
  Sweep sweep = {.body = region, .neutral = is_body ? group->combiner.neutral : NO_VALUES};
  rewrite_bind_all(&group->kernel->device->rewriter, region->parameters, arguments);
  return sweep_element(group->kernel, &sweep, (Streams){0}, NULL);
}

Values run_in_threads(const Group *group) {
  Builder *builder = group->builder;
  Arena *arena = group->kernel->device->arena;
  const Op *inner = group->ragged->inner;
  bind_context(group, &group->ragged->of_elements, group->scalars);
  for_begin(builder, group->length, group->combiner.neutral);
  Values index = values_slice(builder->region->parameters, 0, 1);
  Values running = loop_carried(builder->region);
  Values element = run_element(group, inner->regions.at[0], index);
  if (running.count > 0) {
    running = combiner_apply(group->combiner, running, values_slice(element, 0, running.count));
  }
  if (inner->code == OP_SEGSCAN) {
    Values given = values_concat(arena, running, values_drop(element, running.count));
    run_element(group, scan_last_region(inner), values_concat(arena, index, given));
  }
  return values_slice(body_end(builder, running), 0, inner->results.count);
}

void finish_segment(const Group *group, Value *finishes, Values totals) {
  const Ragged *ragged = group->ragged;
  Builder *builder = group->builder;
  Lowering *device = group->kernel->device;
  Op *guard = if_begin(builder, emit_and(builder, finishes, group->is_sound));
  bind_context(group, &ragged->of_segment, group->scalars);
  rewrite_bind_all(&device->rewriter, ragged->inner->results, totals);
  for (Op *op = ragged->inner->next; op; op = op->next) {
    rewrite_op(&device->rewriter, op);
  }
  Values yields = ragged->segmap->regions.at[0]->yields;
  for (size_t i = 0; i < yields.count; i++) {
    store_result(group->kernel, ragged->segmap->results.at[i], group->segment, yields.at[i]);
  }
  if_end_void(builder, guard);
}
