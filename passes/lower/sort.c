// Lowers a `sort` or a `topk` that is marked #[in_block].
//
// Rows that fit the board are packed onto it, as many as it holds, in one launch. From a longer row
// a block selects as it reads: it puts on the board only what beats the last of the best so far,
// and runs the network when the board might overflow. Several blocks may share a row, and a second
// launch then selects from what they found.
#include "passes/lower/sort.h"

#include "passes/lower/combine.h"

enum {
  READS_PER_THREAD = SLOTS_PER_THREAD / 2,
  READS_PER_STEP = BOARD_THREADS * READS_PER_THREAD,
  SHORTEST_CHUNK = 8 * READS_PER_STEP,
  // Positions on the board are i32.
  LONGEST_CHUNK = 1 << 29,
};

// What one launch reads and writes, as host values.
typedef struct {
  Array keys;
  Value *positions; // Dense, with the keys' shape: what their positions stand for. Or null.
  Values outputs;   // Dense, one for each result.
  Value *kept;
} Stage;

// The part of a row that some entries come from.
typedef struct {
  Value *number;
  Values indices;
  Value *start;
} Row;

static Values row_sizes(Array array) {
  return values_slice(array.sizes, 0, array.sizes.count - 1);
}

static Value *row_length(Array array) {
  return array.sizes.at[array.sizes.count - 1];
}

static Value *narrow_log2_up(Builder *builder, Value *count) {
  return log2_up(builder, emit_cast(builder, count, SCALAR_I32));
}

static Row row_at(Kernel *kernel, const Stage *stage, Value *number, Value *start) {
  Values sizes = row_sizes(stage->keys);
  Row row = {number, NO_VALUES, start};
  if (sizes.count > 0) {
    row.indices = space_indices(kernel->device->builder, space_new(kernel, sizes), number);
  }
  return row;
}

static Value *position_in_row(Builder *builder, Row row, Value *position) {
  return emit_add(builder, row.start, emit_cast(builder, position, SCALAR_I64));
}

static Value *read_element(Kernel *kernel, Array host_array, Row row, Value *position) {
  Builder *builder = kernel->device->builder;
  Values indices = values_concat(kernel->device->arena, row.indices,
                                 VALUES(position_in_row(builder, row, position)));
  Value *address = array_element(builder, kernel_import_array(kernel, host_array), indices);
  return emit_loads(builder, address, host_array.scalar, 1, true).at[0];
}

static Value *element_of_entry(const Board *board, const Stage *stage, Row row, Values entry) {
  Builder *builder = board->builder;
  Value *element =
      emit_key_element(builder, board->kernel->op->code, entry_key(board, entry), board->scalar);
  if_else(builder, if_begin(builder, emit_key_is_unique(builder, element)), VALUES(element));
  element = read_element(board->kernel, stage->keys, row, entry_position(board, entry));
  return body_end(builder, VALUES(element)).at[0];
}

static Value *original_position(Kernel *kernel, const Stage *stage, Row row, Value *position) {
  Builder *builder = kernel->device->builder;
  position = position_in_row(builder, row, position);
  if (!stage->positions) {
    return position;
  }
  Value *first = emit_mul(builder, row.number, kernel_import(kernel, row_length(stage->keys)));
  Value *place = emit_add(builder, first, position);
  return partials_load(kernel, VALUES(stage->positions), VALUES(position), place).at[0];
}

static void write_entry(const Board *board, const Stage *stage, Row row, Value *slot,
                        Value *place) {
  Kernel *kernel = board->kernel;
  Arena *arena = kernel->device->arena;
  Values entry = board_load(board, slot);
  Value *position = entry_position(board, entry);
  Values tuple = values_repeat(arena, element_of_entry(board, stage, row, entry), 1);
  if (kernel->op->code == OP_TOPK) {
    VECTOR_PUSH(arena, &tuple, original_position(kernel, stage, row, position));
  }
  for (size_t i = tuple.count; i < stage->outputs.count; i++) {
    Array values = lowered_array(kernel->host, kernel->op->operands.at[i]);
    VECTOR_PUSH(arena, &tuple, read_element(kernel, values, row, position));
  }
  partials_store(kernel, stage->outputs, place, tuple);
}

// Opens a loop in which the block's threads count up to an i32, and returns the number.
static Value *striped_loop_begin(const Board *board, Value *count) {
  Builder *builder = board->builder;
  Value *thread = kernel_thread(board->kernel);
  Value *rounds =
      emit_immediate(builder, OP_ADD, emit_sub(builder, count, thread), BOARD_THREADS - 1);
  for_begin(builder, emit_immediate(builder, OP_DIV, rounds, BOARD_THREADS), NO_VALUES);
  Value *done = emit_immediate(builder, OP_MUL, builder->region->parameters.at[0], BOARD_THREADS);
  return emit_add(builder, done, thread);
}

// Short rows.

// A slot, when rows are a power of two apart.
typedef struct {
  Row row;
  Value *row_in_block;
  Value *position;
  Value *in_bounds;
} Slot;

// How a block's rows lie on the board, in the kernel's values.
typedef struct {
  Value *first_row;
  Value *rows; // An i32: how many of them exist.
  Value *spacing_log2;
  Value *length;
} Packing;

static Packing packing_of(const Board *board, const Stage *stage, Value *host_length) {
  Kernel *kernel = board->kernel;
  Builder *builder = board->builder;
  Builder *host = kernel->host->builder;
  Value *most = emit_binary(host, OP_SHR, literal_i32(host, BOARD_SLOTS),
                            narrow_log2_up(host, row_length(stage->keys)));
  most = kernel_import(kernel, emit_cast(host, most, SCALAR_I64));
  Packing packing = {.first_row = emit_mul(builder, kernel_block(kernel), most)};
  Value *all = kernel_import(kernel, emit_product(host, row_sizes(stage->keys)));
  Value *left = emit_binary(builder, OP_MIN, emit_sub(builder, all, packing.first_row), most);
  packing.rows = emit_cast(builder, left, SCALAR_I32);
  // The mask spares the backend from handling an oversized shift.
  packing.spacing_log2 =
      emit_immediate(builder, OP_AND, kernel_import(kernel, narrow_log2_up(host, host_length)), 31);
  packing.length = kernel_import_i32(kernel, host_length);
  return packing;
}

static Slot slot_at(const Board *board, const Stage *stage, Packing packing, Value *slot) {
  Builder *builder = board->builder;
  Slot found = {.row_in_block = emit_binary(builder, OP_SHR, slot, packing.spacing_log2)};
  found.position = emit_and(builder, slot, low_mask(builder, packing.spacing_log2));
  Value *number =
      emit_add(builder, packing.first_row, emit_cast(builder, found.row_in_block, SCALAR_I64));
  found.row = row_at(board->kernel, stage, number, literal_i64(builder, 0));
  Value *has_row = emit_binary(builder, OP_LT, found.row_in_block, packing.rows);
  found.in_bounds = emit_binary(builder, OP_LT, found.position, packing.length);
  found.in_bounds = emit_and(builder, found.in_bounds, has_row);
  return found;
}

// All loads come first, so that they are in flight together.
static void read_short_rows(const Board *board, const Stage *stage) {
  Builder *builder = board->builder;
  Packing packing = packing_of(board, stage, row_length(stage->keys));
  Slot slots[SLOTS_PER_THREAD];
  Value *elements[SLOTS_PER_THREAD];
  for (size_t i = 0; i < SLOTS_PER_THREAD; i++) {
    slots[i] = slot_at(board, stage, packing, board_striped_slot(board, i));
    Op *guard = if_begin(builder, slots[i].in_bounds);
    if_else(builder, guard,
            VALUES(read_element(board->kernel, stage->keys, slots[i].row, slots[i].position)));
    elements[i] =
        body_end(builder, VALUES(module_literal(builder->module, board->scalar, 0))).at[0];
  }
  for (size_t i = 0; i < SLOTS_PER_THREAD; i++) {
    Op *guard = if_begin(builder, slots[i].in_bounds);
    if_else(builder, guard, entry_of(board, elements[i], slots[i].position));
    Values entry = body_end(builder, entry_of_padding(board));
    board_store(board, board_striped_slot(board, i), entry);
  }
}

static void write_short_rows(const Board *board, const Stage *stage, Value *slots,
                             Value *kept_log2) {
  Builder *builder = board->builder;
  Packing packing = packing_of(board, stage, stage->kept);
  Value *number = striped_loop_begin(board, slots);
  Slot slot = slot_at(board, stage, packing, number);
  Op *guard = if_begin(builder, slot.in_bounds);
  Value *backwards =
      emit_unary(builder, OP_NEG, emit_immediate(builder, OP_AND, slot.row_in_block, 1));
  backwards = emit_and(builder, backwards, low_mask(builder, kept_log2));
  Value *first = emit_mul(builder, slot.row.number, kernel_import(board->kernel, stage->kept));
  Value *place = emit_add(builder, first, emit_cast(builder, slot.position, SCALAR_I64));
  write_entry(board, stage, slot.row, emit_binary(builder, OP_XOR, number, backwards), place);
  if_end_void(builder, guard);
  body_end(builder, NO_VALUES);
}

static void order_short_rows(Lowering *host, const Op *op, const Stage *stage, Value *rows) {
  Builder *builder = host->builder;
  Value *row_log2 = narrow_log2_up(builder, row_length(stage->keys));
  Value *kept_log2 = narrow_log2_up(builder, stage->kept);
  Value *all_slots = literal_i32(builder, BOARD_SLOTS);
  Value *rows_in_block = emit_binary(builder, OP_SHR, all_slots, row_log2);
  Value *kept_slots = emit_binary(builder, OP_SHL, rows_in_block, kept_log2);
  Value *blocks = emit_divide_up(builder, rows, emit_cast(builder, rows_in_block, SCALAR_I64));

  Kernel *kernel = kernel_begin(host, op, op_name(op), BOARD_THREADS, blocks);
  Board board = board_new(kernel, stage->keys.scalar);
  row_log2 = kernel_import(kernel, row_log2);
  kept_log2 = kernel_import(kernel, kept_log2);
  read_short_rows(&board, stage);
  board_select(&board, all_slots, row_log2, kept_log2);
  write_short_rows(&board, stage, kernel_import(kernel, kept_slots), kept_log2);
  kernel_launch(kernel);
}

// Long rows.

// A block that selects from its chunk of a row.
typedef struct {
  Board board;
  const Stage *stage;
  Row row;
  Value *length;
  Value *kept;
  Value *held; // In shared memory: how many entries the board has.
} Selector;

static void put_on_board(const Selector *selector, Values entry) {
  Builder *builder = selector->board.builder;
  board_store(&selector->board,
              emit_atomic(builder, selector->held, "add", literal_i32(builder, 1)), entry);
}

static void read_candidates(const Selector *selector, Value *first, Values to_beat) {
  const Board *board = &selector->board;
  Builder *builder = board->builder;
  Value *last = emit_immediate(builder, OP_SUB, selector->length, 1);
  Value *positions[READS_PER_THREAD];
  Value *elements[READS_PER_THREAD];
  for (size_t i = 0; i < READS_PER_THREAD; i++) {
    positions[i] = emit_add(builder, first, board_striped_slot(board, i));
    elements[i] = read_element(board->kernel, selector->stage->keys, selector->row,
                               emit_binary(builder, OP_MIN, positions[i], last));
  }
  for (size_t i = 0; i < READS_PER_THREAD; i++) {
    Values entry = entry_of(board, elements[i], positions[i]);
    Value *in_bounds = emit_binary(builder, OP_LE, positions[i], last);
    Op *guard =
        if_begin(builder, emit_and(builder, in_bounds, emit_precedes(builder, entry, to_beat)));
    put_on_board(selector, entry);
    if_end_void(builder, guard);
  }
}

static void set_held(const Selector *selector, Value *count) {
  Builder *builder = selector->board.builder;
  Op *leader = first_thread_begin(selector->board.kernel);
  emit_store(builder, selector->held, VALUES(count));
  if_end_void(builder, leader);
  emit(builder, OP_BARRIER, NO_VALUES);
}

// Leaves only the best on the board, and returns the last of them.
static Values keep_best(const Selector *selector, Value *held) {
  const Board *board = &selector->board;
  Builder *builder = board->builder;
  Value *unused =
      striped_loop_begin(board, emit_sub(builder, literal_i32(builder, BOARD_SLOTS), held));
  board_store(board, emit_add(builder, held, unused), entry_of_padding(board));
  body_end(builder, NO_VALUES);
  Value *held_log2 = narrow_log2_up(builder, held);
  Value *slots = power_of_two(builder, held_log2);
  board_select(board, slots, held_log2, narrow_log2_up(builder, selector->kept));
  Values last = board_load(board, emit_immediate(builder, OP_SUB, selector->kept, 1));
  set_held(selector, selector->kept);
  return last;
}

static void select_from_chunk(const Selector *selector) {
  Builder *builder = selector->board.builder;
  set_held(selector, literal_i32(builder, 0));
  Value *steps = emit_divide_up(builder, selector->length, literal_i32(builder, READS_PER_STEP));
  for_begin(builder, steps, entry_of_padding(&selector->board));
  Value *step = builder->region->parameters.at[0];
  Values to_beat = loop_carried(builder->region);
  read_candidates(selector, emit_immediate(builder, OP_MUL, step, READS_PER_STEP), to_beat);
  emit(builder, OP_BARRIER, NO_VALUES);
  Value *held = emit_load(builder, selector->held, SCALAR_I32);
  emit(builder, OP_BARRIER, NO_VALUES);
  Value *is_last = emit_binary(builder, OP_EQ, emit_immediate(builder, OP_ADD, step, 1), steps);
  Value *is_crowded = emit_immediate(builder, OP_GE, held, BOARD_SLOTS - READS_PER_STEP);
  Op *branch = if_begin(builder, emit_or(builder, is_last, is_crowded));
  if_else(builder, branch, keep_best(selector, held));
  body_end(builder, body_end(builder, to_beat));
}

// The last chunk of a row takes what the others leave, so each has as many elements as are kept.
static void select_in_chunks(Lowering *host, const Op *op, const Stage *stage, Value *rows,
                             Value *chunks) {
  Value *share = emit_binary(host->builder, OP_DIV, row_length(stage->keys), chunks);
  share = emit_immediate(host->builder, OP_AND, share, -WARP_SIZE);
  Kernel *kernel =
      kernel_begin(host, op, "select", BOARD_THREADS, emit_mul(host->builder, rows, chunks));
  Builder *builder = kernel->device->builder;
  Selector selector = {.board = board_new(kernel, stage->keys.scalar), .stage = stage};
  selector.held = emit_unary(builder, OP_SHARED, literal_i64(builder, sizeof(int32_t)));
  selector.kept = kernel_import(kernel, emit_cast(host->builder, stage->kept, SCALAR_I32));

  Value *block = kernel_block(kernel);
  Divider divider = divider_new(kernel, chunks);
  Value *number = divider_quotient(builder, divider, block);
  Value *chunk = divider_remainder(builder, divider, block, number);
  share = kernel_import(kernel, share);
  selector.row = row_at(kernel, stage, number, emit_mul(builder, chunk, share));
  Value *rest =
      emit_sub(builder, kernel_import(kernel, row_length(stage->keys)), selector.row.start);
  Value *next = emit_immediate(builder, OP_ADD, chunk, 1);
  Value *is_last = emit_binary(builder, OP_EQ, next, kernel_import(kernel, chunks));
  selector.length = emit_cast(builder, emit_select(builder, is_last, rest, share), SCALAR_I32);
  select_from_chunk(&selector);

  Value *first = emit_mul(builder, block, kernel_import(kernel, stage->kept));
  Value *slot = striped_loop_begin(&selector.board, selector.kept);
  write_entry(&selector.board, stage, selector.row, slot,
              emit_add(builder, first, emit_cast(builder, slot, SCALAR_I64)));
  body_end(builder, NO_VALUES);
  kernel_launch(kernel);
}

// Enough to fill the device, unless the second launch would then have more to read than the first.
static Value *count_chunks(Lowering *host, const Stage *stage, Value *rows) {
  Builder *builder = host->builder;
  Value *length = row_length(stage->keys);
  Value *resident = resident_blocks(host, BOARD_THREADS, "select.blocks");
  Value *chunks = emit_divide_up(builder, resident, emit_immediate(builder, OP_MAX, rows, 1));
  chunks =
      emit_binary(builder, OP_MIN, chunks, emit_immediate(builder, OP_DIV, length, SHORTEST_CHUNK));
  Value *ratio =
      emit_binary(builder, OP_DIV, length, emit_immediate(builder, OP_MAX, stage->kept, 1));
  Value *root = emit_unary(builder, OP_SQRT, emit_cast(builder, ratio, SCALAR_F64));
  chunks = emit_binary(builder, OP_MIN, chunks, emit_cast(builder, root, SCALAR_I64));
  Value *fewest = emit_divide_up(builder, length, literal_i64(builder, LONGEST_CHUNK));
  return emit_binary(builder, OP_MAX, chunks, fewest);
}

// Equal candidates are in the order of their positions, so their own positions settle ties.
static void select_from_long_rows(Lowering *host, const Op *op, const Stage *stage, Value *rows) {
  Builder *builder = host->builder;
  Value *chunks = count_chunks(host, stage, rows);
  Value *is_shared = emit_immediate(builder, OP_GT, chunks, 1);
  Value *shared_rows = emit_select(builder, is_shared, rows, literal_i64(builder, 0));
  Values sizes = VALUES(shared_rows, emit_mul(builder, chunks, stage->kept));
  Stage second = *stage;
  second.keys = host_allocate(host, stage->keys.scalar, sizes);
  Array positions = host_allocate(host, SCALAR_I64, sizes);
  second.positions = positions.address;

  Stage first = *stage;
  first.outputs = values_copy(host->arena, VALUES(second.keys.address, positions.address));
  for (size_t i = 0; i < first.outputs.count; i++) {
    first.outputs.at[i] =
        emit_select(builder, is_shared, first.outputs.at[i], stage->outputs.at[i]);
  }
  select_in_chunks(host, op, &first, rows, chunks);
  select_in_chunks(host, op, &second, shared_rows, literal_i64(builder, 1));
  release_buffers(host, VALUES(second.keys.buffer, positions.buffer));
}

void lower_ordering(Lowering *host, Op *op) {
  if (host->kernel || !op_has_flag(op, FLAG_IN_BLOCK)) {
    trap_raise(host->arena->trap, STATUS_REJECTED, op->attributes.location,
               "%s has no kernel yet; run expand-sorts before lower", op_name(op));
  }
  Builder *builder = host->builder;
  Values shape = lowered_all(host, op->results.at[0]->type.sizes);
  Stage stage = {.keys = lowered_array(host, op->operands.at[0]),
                 .kept = shape.at[shape.count - 1]};
  for (size_t i = 0; i < op->results.count; i++) {
    Array output = host_allocate(host, op->results.at[i]->type.scalar, shape);
    bind_array(host, op->results.at[i], output);
    VECTOR_PUSH(host->arena, &stage.outputs, output.address);
  }
  Value *rows = emit_product(builder, row_sizes(stage.keys));
  Value *has_work = emit_immediate(builder, OP_GT, stage.kept, 0);
  rows = emit_select(builder, has_work, rows, literal_i64(builder, 0));
  if (op->code == OP_SORT) {
    order_short_rows(host, op, &stage, rows);
    return;
  }
  Op *choice =
      if_begin(builder, emit_immediate(builder, OP_LE, row_length(stage.keys), BOARD_SLOTS));
  order_short_rows(host, op, &stage, rows);
  if_else(builder, choice, NO_VALUES);
  select_from_long_rows(host, op, &stage, rows);
  body_end(builder, NO_VALUES);
}
