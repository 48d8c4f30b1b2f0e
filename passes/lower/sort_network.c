// A bitonic network that stops short when only the first of each row are wanted (Shanbhag, Pirk and
// Madden, "Efficient Top-K Query Processing on Massively Parallel Hardware"). Runs of the wanted
// length are sorted in alternate directions. The elementwise least of two neighbours is then a
// bitonic run with the first half of both, so each further merge has half as much to do.
//
// A thread takes eight entries at a time, and does three stages on them in registers.
#include "passes/lower/sort.h"

enum {
  POSITION_BITS = 32,
  // A gap after every eight slots keeps the threads' accesses in different banks.
  PADDED_SLOTS_PER_THREAD = SLOTS_PER_THREAD + 1,
};

static bool is_packed(const Board *board) {
  return key_type(board->scalar) == SCALAR_U32;
}

Values entry_of_padding(const Board *board) {
  Arena *arena = board->kernel->device->arena;
  Values entry = values_repeat(arena, literal_integer(board->builder, SCALAR_U64, -1), 1);
  if (!is_packed(board)) {
    VECTOR_PUSH(arena, &entry, literal_i32(board->builder, INT32_MAX));
  }
  return entry;
}

Board board_new(Kernel *kernel, Scalar scalar) {
  Board board = {.kernel = kernel, .builder = kernel->device->builder, .scalar = scalar};
  board.columns = shared_columns(kernel, entry_of_padding(&board), PADDED_SLOTS_PER_THREAD);
  return board;
}

Values entry_of(const Board *board, Value *element, Value *position) {
  Builder *builder = board->builder;
  Arena *arena = board->kernel->device->arena;
  Value *key = emit_key(builder, board->kernel->op->code, element);
  if (!is_packed(board)) {
    return values_copy(arena, VALUES(key, position));
  }
  Value *high = emit_immediate(builder, OP_SHL, emit_cast(builder, key, SCALAR_U64), POSITION_BITS);
  Value *low = emit_cast(builder, emit_cast(builder, position, SCALAR_U32), SCALAR_U64);
  return values_repeat(arena, emit_or(builder, high, low), 1);
}

Value *entry_key(const Board *board, Values entry) {
  if (!is_packed(board)) {
    return entry.at[0];
  }
  Value *high = emit_immediate(board->builder, OP_SHR, entry.at[0], POSITION_BITS);
  return emit_cast(board->builder, high, SCALAR_U32);
}

Value *entry_position(const Board *board, Values entry) {
  return emit_cast(board->builder, entry.at[entry.count - 1], SCALAR_I32);
}

static Value *padded(Builder *builder, Value *slot) {
  return emit_add(builder, slot, emit_immediate(builder, OP_SHR, slot, SLOTS_PER_THREAD_LOG2));
}

Values board_load(const Board *board, Value *slot) {
  return load_tuple(board->kernel, board->columns, padded(board->builder, slot));
}

void board_store(const Board *board, Value *slot, Values entry) {
  store_tuple(board->kernel, board->columns, padded(board->builder, slot), entry);
}

Value *board_striped_slot(const Board *board, size_t round) {
  return emit_immediate(board->builder, OP_ADD, kernel_thread(board->kernel),
                        (int64_t)round * BOARD_THREADS);
}

// The entries that a thread holds, whose slots differ in three neighbouring bits.
typedef struct {
  Value *first; // Slot.
  Value *step;
  Op *guard; // Threads whose slots are not in use have nothing to do.
  Value *places[SLOTS_PER_THREAD];
  Values entries[SLOTS_PER_THREAD];
  Value *is_backwards[SLOTS_PER_THREAD];
} Hand;

static Values all_entries(const Board *board, const Hand *hand) {
  Values words = NO_VALUES;
  for (size_t i = 0; i < SLOTS_PER_THREAD; i++) {
    values_append(board->kernel->device->arena, &words, hand->entries[i]);
  }
  return words;
}

// Puts in order the pairs that are this far apart in the hand.
static void exchange_if(const Board *board, Value *condition, Hand *hand, size_t distance) {
  Builder *builder = board->builder;
  Values unchanged = all_entries(board, hand);
  Op *stage = if_begin(builder, condition);
  for (size_t low = 0; low < SLOTS_PER_THREAD; low++) {
    if (low & distance) {
      continue;
    }
    Values first = hand->entries[low];
    Values second = hand->entries[low + distance];
    Value *swaps = emit_precedes(builder, second, first);
    swaps = emit_binary(builder, OP_XOR, swaps, hand->is_backwards[low]);
    hand->entries[low] = emit_selects(board->builder, swaps, second, first);
    hand->entries[low + distance] = emit_selects(board->builder, swaps, first, second);
  }
  if_else(builder, stage, all_entries(board, hand));
  Values words = body_end(builder, unchanged);
  for (size_t i = 0; i < SLOTS_PER_THREAD; i++) {
    hand->entries[i] = values_slice(words, i * board->columns.count, board->columns.count);
  }
}

// `base` is the lowest of the three bits.
static Hand hand_begin(const Board *board, Value *slots, Value *base) {
  Builder *builder = board->builder;
  Hand hand = {.step = power_of_two(builder, base)};
  Value *thread = kernel_thread(board->kernel);
  Value *high = emit_and(builder, thread, emit_unary(builder, OP_NEG, hand.step));
  hand.first =
      emit_add(builder, thread, emit_immediate(builder, OP_MUL, high, SLOTS_PER_THREAD - 1));
  hand.guard = if_begin(builder, emit_binary(builder, OP_LT, hand.first, slots));
  Value *distance = padded(builder, hand.step);
  for (size_t i = 0; i < SLOTS_PER_THREAD; i++) {
    hand.places[i] =
        i == 0 ? padded(builder, hand.first) : emit_add(builder, hand.places[i - 1], distance);
    hand.entries[i] = load_tuple(board->kernel, board->columns, hand.places[i]);
  }
  return hand;
}

static void hand_end(const Board *board, const Hand *hand) {
  for (size_t i = 0; i < SLOTS_PER_THREAD; i++) {
    store_tuple(board->kernel, board->columns, hand->places[i], hand->entries[i]);
  }
  if_end_void(board->builder, hand->guard);
  emit(board->builder, OP_BARRIER, NO_VALUES);
}

// An entry is in an odd run if its slot has the run's bit, which may be one of the hand's three.
static void direct_hand(const Board *board, Hand *hand, Value *run_log2) {
  Builder *builder = board->builder;
  Value *run = power_of_two(builder, run_log2);
  hand->is_backwards[0] = emit_immediate(builder, OP_NE, emit_and(builder, hand->first, run), 0);
  for (size_t bit = 1; bit < SLOTS_PER_THREAD; bit *= 2) {
    Value *distance = emit_immediate(builder, OP_MUL, hand->step, (int64_t)bit);
    Value *is_run = emit_binary(builder, OP_EQ, distance, run);
    for (size_t i = 0; i < bit; i++) {
      hand->is_backwards[bit + i] = emit_or(builder, hand->is_backwards[i], is_run);
    }
  }
}

// Sorts runs that fit one hand from scratch, the odd ones backwards.
static void sort_hands(const Board *board, Value *slots, Value *run_log2) {
  Builder *builder = board->builder;
  Op *has_runs = if_begin(builder, emit_immediate(builder, OP_GT, run_log2, 0));
  Hand hand = hand_begin(board, slots, literal_i32(builder, 0));
  for (int64_t level = 1; level <= SLOTS_PER_THREAD_LOG2; level++) {
    Value *is_due = emit_immediate(builder, OP_GE, run_log2, level);
    direct_hand(board, &hand, literal_i32(builder, level));
    for (size_t distance = (size_t)1 << (level - 1); distance > 0; distance /= 2) {
      exchange_if(board, is_due, &hand, distance);
    }
  }
  hand_end(board, &hand);
  if_end_void(builder, has_runs);
}

// The stages of a merge whose distances are 2^lowest and the next two, if those are within a run.
static void merge_three_stages(const Board *board, Value *slots, Value *run_log2, Value *lowest) {
  Builder *builder = board->builder;
  Value *base = emit_immediate(builder, OP_MIN, lowest, BOARD_SLOTS_LOG2 - SLOTS_PER_THREAD_LOG2);
  Hand hand = hand_begin(board, slots, base);
  direct_hand(board, &hand, run_log2);
  for (size_t bit = SLOTS_PER_THREAD_LOG2; bit-- > 0;) {
    Value *distance_log2 = emit_immediate(builder, OP_ADD, base, (int64_t)bit);
    Value *is_due = emit_binary(builder, OP_GE, distance_log2, lowest);
    is_due = emit_and(builder, is_due, emit_binary(builder, OP_LT, distance_log2, run_log2));
    exchange_if(board, is_due, &hand, (size_t)1 << bit);
  }
  hand_end(board, &hand);
}

// Sorts bitonic runs, the odd ones backwards.
static void merge(const Board *board, Value *slots, Value *run_log2) {
  Builder *builder = board->builder;
  Value *rounds = emit_divide_up(builder, run_log2, literal_i32(builder, SLOTS_PER_THREAD_LOG2));
  for_begin(builder, rounds, NO_VALUES);
  Value *left = emit_sub(builder, rounds, builder->region->parameters.at[0]);
  left = emit_immediate(builder, OP_SUB, left, 1);
  merge_three_stages(board, slots, run_log2,
                     emit_immediate(builder, OP_MUL, left, SLOTS_PER_THREAD_LOG2));
  body_end(builder, NO_VALUES);
}

// Makes one run of each two, which leaves this many slots.
static void halve(const Board *board, Value *slots, Value *run_log2) {
  Builder *builder = board->builder;
  Value *run = power_of_two(builder, run_log2);
  Values winners[SLOTS_PER_THREAD / 2];
  for (size_t round = 0; round < COUNT_OF(winners); round++) {
    Value *slot = board_striped_slot(board, round);
    Op *is_active = if_begin(builder, emit_binary(builder, OP_LT, slot, slots));
    Value *run_start = emit_and(builder, slot, emit_unary(builder, OP_NEG, run));
    Value *source = emit_add(builder, slot, run_start);
    Values first = board_load(board, source);
    Values second = board_load(board, emit_add(builder, source, run));
    if_else(builder, is_active,
            emit_selects(board->builder, emit_precedes(builder, first, second), first, second));
    winners[round] = body_end(builder, entry_of_padding(board));
  }
  emit(builder, OP_BARRIER, NO_VALUES);
  for (size_t round = 0; round < COUNT_OF(winners); round++) {
    board_store(board, board_striped_slot(board, round), winners[round]);
  }
  emit(builder, OP_BARRIER, NO_VALUES);
}

void board_select(const Board *board, Value *slots, Value *row_log2, Value *kept_log2) {
  Builder *builder = board->builder;
  emit(builder, OP_BARRIER, NO_VALUES);
  Value *sorted_log2 = emit_immediate(builder, OP_MIN, kept_log2, SLOTS_PER_THREAD_LOG2);
  sort_hands(board, slots, sorted_log2);
  for_begin(builder, emit_sub(builder, row_log2, sorted_log2), NO_VALUES);
  Value *covered_log2 = emit_add(builder, sorted_log2, builder->region->parameters.at[0]);
  covered_log2 = emit_immediate(builder, OP_ADD, covered_log2, 1);
  Value *run_log2 = emit_binary(builder, OP_MIN, covered_log2, kept_log2);
  Value *halvings = emit_sub(builder, covered_log2, run_log2);
  Value *remaining = emit_binary(builder, OP_SHR, slots, halvings);
  Op *is_beyond = if_begin(builder, emit_immediate(builder, OP_GT, halvings, 0));
  halve(board, remaining, run_log2);
  if_end_void(builder, is_beyond);
  merge(board, remaining, run_log2);
  body_end(builder, NO_VALUES);
}
