// The decoupled look-back of a single-pass scan (Merrill and Garland, 2016), run by the first warp.
//
// A tile publishes its own total, the aggregate, before it waits for anything. Lane k then polls
// the tile k + 1 places back, so the warp sees a window of 32. It combines them up to the nearest
// that knows its whole prefix, moves to the next window if none does, and publishes its own prefix:
//
//   if (thread == 0) descriptors[tile] = {AGGREGATE, total};     // or PREFIX, if a segment starts
//   if (warp == 0 && the tile's first element does not start a segment) {
//     T before = init;
//     for (watched = tile - 1 - lane;; watched -= 32) {
//       do seen = descriptors[watched]; while (a lane up to the nearest PREFIX has seen nothing);
//       before = WarpReduce(the values up to that lane) op before;
//       if (some lane has seen a PREFIX) break;
//     }
//     if (thread == 0 && no segment starts in the tile)
//       descriptors[tile] = {PREFIX, before op total};
//   }
//   return thread 0's `before`, to the whole block;
//
// If the op is #[sequential], no aggregate is published, so each tile waits for the prefix of the
// one before it, and the grouping is always the same. With `lanes`, each warp does all of this for
// a tile of its own.
//
// Each 64-bit word of a descriptor has 32 bits of the value and a tag of epoch and status, so
// relaxed accesses suffice. A tile writes its words at most twice, with different tags: if all the
// tags that a lane has read agree, it has one consistent value. Each launch has a new epoch, so
// what an earlier one left reads as nothing, and descriptors seldom need clearing; see
// runtime/areas.c.
//
// Where the host does not know how many tiles there are, they share a *ring* of descriptors. Tags
// then tell odd laps from even ones, and tiles look back in *rounds* of half a lap, each of which
// waits until the one before is over. So a descriptor is overwritten only once nobody needs it:
//
//   if (tiles > places) while (finished < tile - tile % (places / 2));
//   the look-back above, with descriptors[tile % places];
//   if (tiles > places && thread == 0) atomicInc(&finished, tiles - 1);
#include "backend/device/collective.h"

enum {
  STATUS_BITS = 2,
  TILE_AGGREGATE = 1,
  TILE_PREFIX = 2,
  ODD_LAP = 2, // Is flipped in a status, which gives the two that are left.
  TAG_SHIFT = 32,
  // Between polls, in nanoseconds; it doubles each time.
  FIRST_SLEEP = 64,
  LONGEST_SLEEP = 512,
};

typedef struct {
  LlvmCode *code;
  Operator combiner;
  LlvmValues init;
  size_t words;
  LlvmValue descriptors;
  LlvmValue aggregate_tag;
  LlvmValue prefix_tag;
  // These are null unless the descriptors are a ring.
  LlvmValue places;
  LlvmValue tiles;
  LlvmValue finished;
} LookBack;

// What a lane has read of one tile.
typedef struct {
  LlvmValues value;
  LlvmValue is_ready;
  LlvmValue is_prefix;
} Descriptor;

static LlvmValue descriptor_word(const LookBack *look, LlvmValue tile, size_t position) {
  LlvmCode *code = look->code;
  if (look->places) {
    tile = code_and(code, tile, code_immediate(code, LLVMSub, look->places, 1));
  }
  LlvmValue wide = code_resize(code, tile, 64, false);
  LlvmValue first = code_immediate(code, LLVMMul, wide, (int64_t)look->words);
  LlvmValue index = code_immediate(code, LLVMAdd, first, (int64_t)position);
  return code_offset(code, look->descriptors, LLVMTypeOf(index), index);
}

// A tag as it is written in the tile's lap of the ring, and the reverse.
static LlvmValue tag_in_lap(const LookBack *look, LlvmValue tile, LlvmValue tag) {
  LlvmCode *code = look->code;
  if (!look->places) {
    return tag;
  }
  LlvmValue is_odd = code_compare_to(code, LLVMIntNE, code_and(code, tile, look->places), 0);
  return code_select(code, is_odd, code_immediate(code, LLVMXor, tag, ODD_LAP), tag);
}

static void publish(const LookBack *look, LlvmValue tile, LlvmValue tag, LlvmValues value) {
  LlvmCode *code = look->code;
  tag = tag_in_lap(look, tile, tag);
  LlvmValue high = code_immediate(code, LLVMShl, code_resize(code, tag, 64, false), TAG_SHIFT);
  LlvmValues words = ptx_to_words(code, value);
  for (size_t i = 0; i < words.count; i++) {
    LlvmValue tagged = code_or(code, high, code_resize(code, words.at[i], 64, false));
    ptx_store_relaxed(code, descriptor_word(look, tile, i), tagged);
  }
}

static Descriptor inspect(const LookBack *look, LlvmValue tile) {
  LlvmCode *code = look->code;
  LlvmValues words = llvm_values_new(code, look->words);
  LlvmValue is_aggregate = code_bool(code, true);
  LlvmValue is_prefix = code_bool(code, true);
  for (size_t i = 0; i < words.count; i++) {
    LlvmValue tagged =
        ptx_load_relaxed(code, code_integer_type(code, 64), descriptor_word(look, tile, i));
    LlvmValue tag = code_resize(code, code_immediate(code, LLVMLShr, tagged, TAG_SHIFT), 32, false);
    tag = tag_in_lap(look, tile, tag);
    is_aggregate =
        code_and(code, is_aggregate, code_compare(code, LLVMIntEQ, tag, look->aggregate_tag));
    is_prefix = code_and(code, is_prefix, code_compare(code, LLVMIntEQ, tag, look->prefix_tag));
    words.at[i] = code_resize(code, tagged, 32, false);
  }
  LlvmValues value = ptx_from_words(code, words, look->init);
  return (Descriptor){value, code_or(code, is_aggregate, is_prefix), is_prefix};
}

// Waits for the tiles of a window up to its nearest prefix, and gives each lane its tile's value,
// or `init` if it is beyond that. Sets `prefixes` to the mask of the lanes that found one.
static LlvmValues await_window(const LookBack *look, LlvmValue tile, LlvmValue *prefixes) {
  LlvmCode *code = look->code;
  LlvmValue sleep = code_variable(code, code_i32(code, FIRST_SLEEP));
  Descriptor seen = {0};
  LlvmValue needed = NULL;
  CODE_LOOP (code, polling) {
    seen = inspect(look, tile);
    *prefixes = ptx_ballot(code, look->combiner.lanes, seen.is_prefix);
    needed = code_xor(code, *prefixes, code_immediate(code, LLVMSub, *prefixes, 1));
    LlvmValue missing = code_and(
        code, needed, ptx_ballot(code, look->combiner.lanes, code_not(code, seen.is_ready)));
    code_jump_if(code, code_compare_to(code, LLVMIntEQ, missing, 0), polling.end);
    LlvmValue time = code_get(code, sleep);
    ptx_sleep(code, time);
    LlvmValue doubled = code_add(code, time, time);
    LlvmValue longest = code_i32(code, LONGEST_SLEEP);
    code_set(code, sleep, code_intrinsic(code, "llvm.umin", LLVM_VALUES(doubled, longest)));
  }
  LlvmValue is_needed = code_resize(code, code_lshr(code, needed, ptx_lane(code)), 1, false);
  return code_select_all(code, is_needed, seen.value, look->init);
}

// Gives lane 0 the combination of the tiles before `tile` in its segment.
static LlvmValues combine_predecessors(const LookBack *look, LlvmValue tile, LlvmValue is_leader) {
  LlvmCode *code = look->code;
  LlvmValues combined = code_variables(code, look->init);
  LlvmValue previous = code_immediate(code, LLVMSub, tile, 1);
  LlvmValue watched = code_variable(code, code_sub(code, previous, ptx_lane(code)));
  CODE_LOOP (code, windows) {
    // Tile 0 only ever publishes a prefix, so the lanes that run off the front are never needed.
    LlvmValue position = code_get(code, watched);
    LlvmValue clamped = code_intrinsic(code, "llvm.smax", LLVM_VALUES(position, code_i32(code, 0)));
    LlvmValue prefixes = NULL;
    LlvmValues values = await_window(look, clamped, &prefixes);
    LlvmValues window = warp_reduce(&look->combiner, values, steps_to_span(code, WARP_SIZE));
    LlvmValues later = code_get_all(code, combined);
    code_set_all(code, combined,
                 operator_apply_if(&look->combiner, is_leader, window, later, later));
    code_jump_if(code, code_compare_to(code, LLVMIntNE, prefixes, 0), windows.end);
    code_set(code, watched, code_immediate(code, LLVMSub, position, WARP_SIZE));
  }
  return code_get_all(code, combined);
}

static LlvmValue goes_round(const LookBack *look) {
  return code_compare(look->code, LLVMIntUGT, look->tiles, look->places);
}

// Waits until all tiles of the rounds before this one's have looked back.
static void await_round(const LookBack *look, LlvmValue tile, LlvmValue is_first_warp) {
  LlvmCode *code = look->code;
  CODE_IF (code, code_and(code, is_first_warp, goes_round(look))) {
    LlvmValue half = code_immediate(code, LLVMLShr, look->places, 1);
    LlvmValue earlier = code_and(code, tile, code_sub(code, code_i32(code, 0), half));
    CODE_LOOP (code, polling) {
      LlvmValue finished = ptx_load_relaxed(code, LLVMTypeOf(tile), look->finished);
      code_jump_if(code, code_compare(code, LLVMIntUGE, finished, earlier), polling.end);
      ptx_sleep(code, code_i32(code, LONGEST_SLEEP));
    }
    ptx_fence(code, false);
  }
}

static void count_as_finished(const LookBack *look, LlvmValue is_leader) {
  LlvmCode *code = look->code;
  CODE_IF (code, code_and(code, is_leader, goes_round(look))) {
    ptx_count_round(code, look->finished, code_immediate(code, LLVMSub, look->tiles, 1), true);
  }
}

static LookBack prepare(Emitter *emitter, const Op *op, LlvmValue descriptors, LlvmValue epoch) {
  LlvmCode *code = emitter->code;
  LookBack look = {
      .code = code,
      .combiner = operator_of(emitter, op),
      .init = emitter_operands(emitter, op, LABEL_INIT),
      .words = look_back_words(op_inputs(op)),
  };
  look.combiner.is_reversed = true;
  look.descriptors = code_to_space(code, descriptors, SPACE_GLOBAL);
  LlvmValue tag = code_immediate(code, LLVMShl, epoch, STATUS_BITS);
  look.aggregate_tag = code_immediate(code, LLVMOr, tag, TILE_AGGREGATE);
  look.prefix_tag = code_immediate(code, LLVMOr, tag, TILE_PREFIX);
  LlvmValues ring = emitter_operands(emitter, op, LABEL_RING);
  if (ring.count > 0) {
    look.places = ring.at[0];
    look.tiles = ring.at[1];
    look.finished = code_to_space(code, ring.at[2], SPACE_GLOBAL);
  }
  return look;
}

LlvmValues generate_look_back(Emitter *emitter, const Op *op) {
  LlvmCode *code = emitter->code;
  LlvmValues total = emitter_operands(emitter, op, LABEL_NONE);
  LlvmValues place = emitter_operands(emitter, op, LABEL_AT);
  LlvmValues segment = emitter_operands(emitter, op, LABEL_SEGMENT);
  LookBack look = prepare(emitter, op, place.at[0], place.at[1]);
  LlvmValue tile = place.at[2];
  LlvmValue starts = segment.at[0];
  LlvmValue is_final = code_or(code, starts, segment.at[1]);
  bool is_for_warp = op_value(op, LABEL_LANES) != NULL;
  LlvmValue thread = is_for_warp ? ptx_lane(code) : ptx_thread(code);
  LlvmValue is_leader = code_compare_to(code, LLVMIntEQ, thread, 0);
  LlvmValue is_first_warp = code_compare_to(code, LLVMIntULT, thread, WARP_SIZE);
  if (look.places) {
    await_round(&look, tile, is_first_warp);
  }

  LlvmValues before = code_variables(code, look.init);
  LlvmValue publishes =
      op_has_flag(op, FLAG_SEQUENTIAL) ? code_and(code, is_leader, is_final) : is_leader;
  CODE_IF (code, publishes) {
    publish(&look, tile, code_select(code, is_final, look.prefix_tag, look.aggregate_tag), total);
  }
  CODE_IF (code, code_and(code, is_first_warp, code_not(code, starts))) {
    LlvmValues combined = combine_predecessors(&look, tile, is_leader);
    code_set_all(code, before, combined);
    CODE_IF (code, code_and(code, is_leader, code_not(code, is_final))) {
      publish(&look, tile, look.prefix_tag, operator_apply(&look.combiner, combined, total));
    }
  }
  before = code_get_all(code, before);
  before = is_for_warp ? warp_last_of(&look.combiner, before, code_i32(code, 1))
                       : block_broadcast(emitter, op, before);
  if (look.places) {
    count_as_finished(&look, is_leader);
  }
  return before;
}
