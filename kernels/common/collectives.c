#include "kernels/common/collectives.h"

#include "ir/tagged.h"

Combiner combiner_of(Kernel *k, const Op *op, bool is_segmented) {
  Combiner combiner = {k, op_operator(op), .is_segmented = is_segmented};
  combiner.neutral =
      with_flag(combiner, boolean(k, false), lowered_all(k, op_group(op, LABEL_INIT)));
  return combiner;
}

Combiner combiner_for(Kernel *k, Opcode opcode, Scalar scalar) {
  return (Combiner){k, .opcode = opcode, .neutral = values_repeat(k->arena, cast(k, 0, scalar), 1)};
}

Values with_flag(Combiner combiner, Value *flag, Values tuple) {
  return combiner.is_segmented ? values_concat(combiner.kernel->arena, VALUES(flag), tuple) : tuple;
}

Values without_flag(Combiner combiner, Values tuple) {
  return combiner.is_segmented ? values_drop(tuple, 1) : tuple;
}

Combiner unsegmented(Combiner combiner) {
  combiner.neutral = without_flag(combiner, combiner.neutral);
  combiner.is_segmented = false;
  return combiner;
}

Values combine(Combiner combiner, Values left, Values right) {
  Kernel *k = combiner.kernel;
  if (combiner.is_segmented) {
    FlaggedPair pair = segmented_begin(k->builder, left, right);
    return segmented_end(k->builder, pair, combine(unsegmented(combiner), pair.left, pair.right));
  }
  if (!combiner.region) {
    return values_repeat(k->arena, BINARY(k, combiner.opcode, left.at[0], right.at[0]), 1);
  }
  return apply_operator(k, combiner.region, NO_VALUES, left, right);
}

Values combine_all(Combiner combiner, const Values *tuples, size_t count) {
  Values total = tuples[0];
  for (size_t i = 1; i < count; i++) {
    total = combine(combiner, total, tuples[i]);
  }
  return total;
}

// Gives an op its `init`, if it takes one, and its operator, and ends it.
static Values end_collective(Combiner combiner, Op *op) {
  Builder *builder = combiner.kernel->builder;
  if (opcode_has_label(op->code, LABEL_INIT)) {
    op_add(builder->module, op, LABEL_INIT, combiner.neutral);
  }
  Values right = region_begin(builder, op);
  Values left = values_take(&right, combiner.neutral.count);
  return body_end(builder, combine(combiner, left, right));
}

// `lanes` may be null.
static Values collective(Combiner combiner, Opcode code, Values own, Value *lanes) {
  Builder *builder = combiner.kernel->builder;
  Op *op = op_begin(builder, code, own);
  if (lanes) {
    op_add(builder->module, op, LABEL_LANES, VALUES(lanes));
  }
  return end_collective(combiner, op);
}

Scanned block_scan(Combiner combiner, Values own) {
  return team_scan(combiner, own, NULL);
}

Values block_reduce(Combiner combiner, Values own) {
  return collective(combiner, OP_BLOCK_REDUCE, own, NULL);
}

Values warp_reduce_lanes(Combiner combiner, Values own, Value *lanes) {
  return collective(combiner, OP_WARP_REDUCE, own, lanes);
}

Scanned team_scan(Combiner combiner, Values own, Value *lanes) {
  Values results = collective(combiner, lanes ? OP_TEAM_SCAN : OP_BLOCK_SCAN, own, lanes);
  return (Scanned){values_slice(results, 0, own.count), values_drop(results, own.count)};
}

Values team_reduce(Combiner combiner, Values own, Value *lanes) {
  return collective(combiner, OP_TEAM_REDUCE, own, lanes);
}

Value *any_lane(Kernel *k, Value *condition, Value *lanes) {
  Values votes = team_reduce(combiner_for(k, OP_OR, SCALAR_U32), VALUES(u32(k, condition)), lanes);
  return boolean(k, votes.at[0]);
}

Value *take_ticket(Kernel *k) {
  Pointer counter = zeroed_counters(k, i64(k->host, 1));
  return take_ticket_from(k, counter, block_count(k));
}

Value *take_ticket_from(Kernel *k, Pointer counter, Value *count) {
  return BINARY(k, OP_TICKET, counter.address, count);
}

// Gives their address and their epoch.
static Values borrow_descriptors(Kernel *k, Values total, LookBackTile tile) {
  Host tiles = tile.warp_tiles.value ? mul(k->host, k->blocks, tile.warp_tiles) : k->blocks;
  Host words = mul(k->host, tiles, look_back_words(total));
  return imported_all(k, hosts_of(UNARY(k->host, OP_DESCRIPTORS, words).value->op->results));
}

// backend/device/look_back.c has the protocol.
Values look_back(Combiner combiner, Values total, LookBackTile tile) {
  Kernel *k = combiner.kernel;
  Module *module = k->builder->module;
  const DescriptorRing *ring = tile.ring;
  Op *op = op_begin(k->builder, OP_LOOK_BACK, total);
  op->attributes.flags |= tile.has_fixed_order ? FLAG_SEQUENTIAL : 0;
  if (ring) {
    op_add(module, op, LABEL_AT, VALUES(ring->descriptors.address, u32(k, 1)));
    op_add(module, op, LABEL_RING, VALUES(ring->places, ring->tiles, ring->counter.address));
  } else {
    op_add(module, op, LABEL_AT, borrow_descriptors(k, total, tile));
  }
  op_add(module, op, LABEL_AT, VALUES(tile.number));
  op_add(module, op, LABEL_SEGMENT, VALUES(tile.starts, tile.holds_start));
  op_add(module, op, LABEL_LANES, tile.warp_tiles.value ? VALUES(i32(k, WARP_SIZE)) : NO_VALUES);
  return end_collective(combiner, op);
}

Value *arrives_last(Kernel *k, Pointer counter, Value *blocks) {
  return BINARY(k, OP_ARRIVE, counter.address, blocks);
}
