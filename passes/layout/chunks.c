#include "passes/layout/chunks.h"

#include "ir/analysis/segops.h"
#include "ir/guards.h"
#include "passes/common/idioms.h"
#include "passes/common/loops.h"

typedef struct {
  Rewriter *rewriter;
  Builder *builder;
  Arena *arena;
  const Op *op;
  const Operands *operands;
  Chunking chunking;
  Values segments;
  Values inits;
  Value *length;
  Value *chunk_length;
  Value *output; // An accumulator, or null if the op has only totals.
} Chunks;

// A thread's share: `count` operands from `start`, in the segment at `segment`.
typedef struct {
  Values segment;
  Value *number;
  Value *start;
  Value *count;
} Chunk;

static Values extended(const Chunks *chunks, Values values, Value *last) {
  return values_concat(chunks->arena, values, VALUES(last));
}

static bool is_cut(const Chunks *chunks) {
  return !value_is_integer(chunks->chunking.count, 1);
}

static Values chunk_space(const Chunks *chunks) {
  return is_cut(chunks) ? extended(chunks, chunks->segments, chunks->chunking.count)
                        : chunks->segments;
}

// Opens a segmap with a point for each chunk.
static Chunk chunk_begin(const Chunks *chunks) {
  Builder *builder = chunks->builder;
  AxisOrder threads = chunks->chunking.threads;
  segmap_begin(builder, values_permuted(chunks->arena, chunk_space(chunks), threads));
  Values indices =
      values_permuted(chunks->arena, builder->region->parameters, axes_inverse(threads));
  if (!is_cut(chunks)) {
    return (Chunk){.segment = indices, .start = literal_i64(builder, 0), .count = chunks->length};
  }
  Chunk chunk = {.segment = values_slice(indices, 0, chunks->segments.count),
                 .number = indices.at[chunks->segments.count]};
  Value *start = emit_mul(builder, chunk.number, chunks->chunk_length);
  chunk.start = emit_binary(builder, OP_MIN, start, chunks->length);
  Value *rest = emit_sub(builder, chunks->length, chunk.start);
  chunk.count = emit_binary(builder, OP_MIN, rest, chunks->chunk_length);
  return chunk;
}

// Chunks differ in length, so they are not rows of a map: each writes its results into place.
static Value *open_output(const Chunks *chunks, Values results) {
  if (results.count == 0) {
    return NULL;
  }
  Values arrays = values_copy(chunks->arena, results);
  for (size_t i = 0; i < arrays.count; i++) {
    Values sizes = rewritten_all(chunks->rewriter, results.at[i]->type.sizes);
    sizes = values_permuted(chunks->arena, sizes, chunks->chunking.stored);
    arrays.at[i] = emit_scratch(chunks->builder, (Type){results.at[i]->type.scalar, sizes});
  }
  return emit_open(chunks->builder, arrays, chunks->segments.count + 1);
}

static void write_output(const Chunks *chunks, Values point, Values rows) {
  if (chunks->output) {
    Values position = values_permuted(chunks->arena, point, chunks->chunking.stored);
    emit_contribute(chunks->builder, chunks->output, position, rows);
  }
}

// Combines a chunk's operands into `running`. Only the last pass over them writes the output.
static Values emit_chunk_loop(const Chunks *chunks, Chunk chunk, Values running, bool is_last) {
  Builder *builder = chunks->builder;
  for_begin(builder, chunk.count, running);
  Value *index = emit_add(builder, chunk.start, builder->region->parameters.at[0]);
  Values point = extended(chunks, chunk.segment, index);
  Values accumulated =
      emit_accumulation(chunks->rewriter, chunks->op, loop_carried(builder->region),
                        operands_at(chunks->operands, point));
  if (is_last) {
    write_output(chunks, point, emit_result_rows(chunks->rewriter, chunks->op, point, accumulated));
  }
  return body_end(builder, values_slice(accumulated, 0, running.count));
}

static Values emit_totals(const Chunks *chunks) {
  Chunk chunk = chunk_begin(chunks);
  bool is_reduction = chunks->op->code == OP_SEGREDUCE;
  Values total =
      is_reduction && !is_cut(chunks) && !chunks->output && !chunks->operands->arrays.count
          ? emit_as_loops(chunks->rewriter, chunks->op, chunk.segment)
          : emit_chunk_loop(chunks, chunk, chunks->inits, is_reduction);
  Values totals = body_end(chunks->builder, total);
  return emit_all_permuted(chunks->builder, totals, axes_inverse(chunks->chunking.threads));
}

// The op itself, with the chunks' totals as its operands.
static Values combine_totals(const Chunks *chunks, Values totals) {
  Builder *builder = chunks->builder;
  Op *combine = segop_begin_like(builder, chunks->op, chunk_space(chunks), chunks->inits);
  region_end(builder, emit_rows(builder, totals, builder->region->parameters));
  clone_region(chunks->rewriter, combine, op_operator(chunks->op));
  return segop_end_plainly(builder, combine);
}

// For each chunk, the scan of the totals up to it. The first chunk needs no carry, so they are not
// computed if it is the only one.
static Values emit_carries(const Chunks *chunks) {
  Builder *builder = chunks->builder;
  if_begin(builder, emit_immediate(builder, OP_GT, chunks->chunking.count, 1));
  return if_end_or_scratch(builder, combine_totals(chunks, emit_totals(chunks)));
}

static void scan_chunks(const Chunks *chunks) {
  Builder *builder = chunks->builder;
  Values carries = is_cut(chunks) ? emit_carries(chunks) : NO_VALUES;
  Chunk chunk = chunk_begin(chunks);
  Values carry = chunks->inits;
  if (carries.count > 0) {
    Op *branch = if_begin(builder, emit_immediate(builder, OP_EQ, chunk.number, 0));
    if_else(builder, branch, chunks->inits);
    Value *previous = emit_immediate(builder, OP_SUB, chunk.number, 1);
    carry =
        body_end(builder, emit_rows(builder, carries, extended(chunks, chunk.segment, previous)));
  }
  emit_chunk_loop(chunks, chunk, carry, true);
  body_end(builder, NO_VALUES);
}

Values emit_in_chunks(const Operands *operands, Chunking chunking) {
  Rewriter *rewriter = operands->rewriter;
  const Op *op = operands->op;
  Values space = rewritten_all(rewriter, op_inputs(op));
  Chunks chunks = {.rewriter = rewriter,
                   .builder = rewriter->builder,
                   .arena = rewriter->values.arena,
                   .op = op,
                   .operands = operands,
                   .chunking = chunking,
                   .segments = values_slice(space, 0, space.count - 1),
                   .inits = rewritten_all(rewriter, op_group(op, LABEL_INIT)),
                   .length = space.at[space.count - 1]};
  // There is at least one chunk, and each stays within its segment.
  emit_as_proved(chunks.builder);
  chunks.chunk_length = emit_divide_up(chunks.builder, chunks.length, chunking.count);
  chunks.output = open_output(&chunks, values_drop(op->results, reduction_count(op)));
  Values totals = NO_VALUES;
  if (op->code == OP_SEGREDUCE) {
    totals = emit_totals(&chunks);
    totals = is_cut(&chunks) ? combine_totals(&chunks, totals) : totals;
  } else {
    scan_chunks(&chunks);
  }
  Values stored = chunks.output ? emit_close(chunks.builder, chunks.output) : NO_VALUES;
  return values_concat(chunks.arena, totals, stored);
}
