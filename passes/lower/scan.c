// Lowers a segscan. Segments of middling length are scanned as one flat sequence with flags, so
// that the work is even. Each tile goes the same way: the body is swept into shared memory, each
// thread folds its neighbouring elements, the block scans those totals, each thread scans its
// elements from its prefix, and the last region is swept out.
//
// What differs is where a tile's own prefix comes from. The single-pass scan looks back at its
// predecessors (Merrill and Garland, "Single-pass Parallel Prefix Scan with Decoupled Look-back").
// The two-pass scan gives each block a chunk of tiles, reduces the chunks, scans their totals in
// one block, and then scans the chunks. It reads the input twice, but its order of operations is
// fixed and its grid is bounded.
#include "passes/lower/combine.h"

#include "ir/analysis/queries.h"
#include "ir/walk.h"

enum {
  // With fewer, the segment's partial tile would cost more than flags do.
  MIN_TILES_IN_SEGMENT = 3
};

typedef struct {
  Lowering *host;
  Op *op;
  Values sizes;
  Blocking blocking;
  size_t tile_size;
  bool is_segmented; // By flags. Otherwise each segment has tiles of its own.
  Value *total;
  Value *tiles;
} Scan;

// A scan in one kernel.
typedef struct {
  const Scan *scan;
  Kernel *kernel;
  Builder *builder;
  Combiner combiner;
  Columns columns;  // All that the body yields.
  Columns operands; // The first of those.
  // For the current tile.
  Tile tile;
  Values *elements;
  Values before; // The combination of the tile's elements before this thread's.
  Values total;  // Of all of them.
} Scanner;

// A heavy body or last region is swept in a loop, so only the operator limits the unrolling. Flags
// take registers too.
static void choose_tiles(Scan *scan) {
  Values flag = values_repeat(scan->host->arena, literal_bool(scan->host->builder, false),
                              scan->is_segmented);
  Values held = values_concat(scan->host->arena, flag, op_group(scan->op, LABEL_INIT));
  scan->blocking = choose_blocking(scan->host, held, scan->op->regions.at[0]->yields,
                                   2 * region_weight(op_operator(scan->op)));
  scan->tile_size = scan->blocking.threads * scan->blocking.items;
}

static Scanner scanner_begin(const Scan *scan, const char *kind, Value *blocks) {
  Kernel *kernel = kernel_begin(scan->host, scan->op, kind, scan->blocking.threads, blocks);
  Scanner scanner = {.scan = scan, .kernel = kernel, .builder = kernel->device->builder};
  scanner.combiner = combiner_new(kernel, scan->is_segmented);
  scanner.columns = shared_columns(kernel, scan->op->regions.at[0]->yields, scan->blocking.items);
  scanner.operands = (Columns){scanner.columns.at, op_group(scan->op, LABEL_INIT).count, 0};
  return scanner;
}

static Value *segment_length(const Scan *scan) {
  return scan->sizes.at[scan->sizes.count - 1];
}

static Value *place_in_segment(const Scanner *scanner, Value *position) {
  Divider length = divider_new(scanner->kernel, segment_length(scanner->scan));
  Value *segment = divider_quotient(scanner->builder, length, position);
  return divider_remainder(scanner->builder, length, position, segment);
}

// On the host: a bit at every multiple of the segments' length.
static Value *start_pattern(const Scan *scan) {
  Builder *builder = scan->host->builder;
  Value *length = emit_immediate(builder, OP_MIN, segment_length(scan), 64);
  Value *distance = emit_cast(builder, length, SCALAR_U64);
  Value *pattern = literal_integer(builder, SCALAR_U64, 1);
  for (size_t covered = 1; covered < scan->blocking.items; covered *= 2) {
    pattern = emit_or(builder, pattern, emit_binary(builder, OP_SHL, pattern, distance));
    distance = emit_add(builder, distance, distance);
  }
  return pattern;
}

// Puts a flag before each element. It costs one division for each thread, and none for an element.
// Returns whether any is set.
static Value *flag_segment_starts(Scanner *scanner) {
  Builder *builder = scanner->builder;
  Kernel *kernel = scanner->kernel;
  size_t items = scanner->scan->blocking.items;
  Value *slot = emit_immediate(builder, OP_MUL, kernel_thread(kernel), (int64_t)items);
  Value *first = emit_add(builder, scanner->tile.start, emit_cast(builder, slot, SCALAR_I64));
  Value *place = place_in_segment(scanner, first);
  Value *ahead = emit_sub(builder, kernel_import(kernel, segment_length(scanner->scan)), place);
  ahead = emit_select(builder, emit_immediate(builder, OP_EQ, place, 0), place, ahead);
  Value *pattern = kernel_import(kernel, start_pattern(scanner->scan));
  Value *starts = emit_binary(builder, OP_SHL, pattern, emit_cast(builder, ahead, SCALAR_U64));
  starts = emit_cast(builder, starts, items <= 32 ? SCALAR_U32 : SCALAR_U64);
  for (size_t item = 0; item < items; item++) {
    Value *bit = emit_immediate(builder, OP_AND, starts, INT64_C(1) << item);
    Value *flag = emit_immediate(builder, OP_NE, bit, 0);
    scanner->elements[item] =
        values_concat(kernel->device->arena, VALUES(flag), scanner->elements[item]);
  }
  Value *own = emit_immediate(builder, OP_AND, starts, (INT64_C(1) << items) - 1);
  return emit_immediate(builder, OP_NE, own, 0);
}

static Tile flat_tile(const Scanner *scanner, Value *number) {
  Value *total = kernel_import(scanner->kernel, scanner->scan->total);
  return tile_at(scanner->builder, number, scanner->scan->tile_size, total);
}

static void scan_within_tile(Scanner *scanner, Tile tile) {
  const Scan *scan = scanner->scan;
  Kernel *kernel = scanner->kernel;
  size_t items = scan->blocking.items;
  scanner->tile = tile;
  Sweep sweep = {.body = scan->op->regions.at[0],
                 .host_sizes = scan->sizes,
                 .items = items,
                 .outputs = scanner->columns,
                 .neutral = combiner_plain(scanner->combiner).neutral};
  sweep_tile(kernel, &sweep, scanner->tile, NO_VALUES);
  emit(scanner->builder, OP_WARP_BARRIER, NO_VALUES);
  scanner->elements = load_blocked(kernel, scanner->operands, items);
  Value *holds_start = scan->is_segmented ? flag_segment_starts(scanner) : NULL;
  Values own = combiner_fold(scanner->combiner, scanner->elements, items);
  // One test of the bits is cheaper than the flags' fold.
  if (holds_start) {
    own = values_concat(kernel->device->arena, VALUES(holds_start), values_drop(own, 1));
  }
  Values scanned = combiner_collective(scanner->combiner, OP_BLOCK_SCAN, own);
  scanner->before = values_slice(scanned, 0, own.count);
  scanner->total = values_drop(scanned, own.count);
}

// `prefix` is the combination of everything before the tile.
static void finish_tile(const Scanner *scanner, Values prefix) {
  const Scan *scan = scanner->scan;
  size_t items = scan->blocking.items;
  Values running = combiner_apply(scanner->combiner, prefix, scanner->before);
  Values *scanned = ARENA_ARRAY(scan->host->arena, Values, items);
  for (size_t item = 0; item < items; item++) {
    running = combiner_apply(scanner->combiner, running, scanner->elements[item]);
    scanned[item] = values_drop(running, scan->is_segmented);
  }
  store_blocked(scanner->kernel, scanner->operands, items, scanned);
  emit(scanner->builder, OP_WARP_BARRIER, NO_VALUES);
  Sweep sweep = {.body = scan_last_region(scan->op),
                 .host_sizes = scan->sizes,
                 .items = items,
                 .inputs = scanner->columns,
                 .results = scan->op->results};
  // After a refusal of memory the launch is repeated, and meanwhile wrong prefixes must do no harm.
  Op *guard =
      scanner->kernel->heap ? if_begin(scanner->builder, heap_has_sufficed(scanner->kernel)) : NULL;
  sweep_tile(scanner->kernel, &sweep, scanner->tile, NO_VALUES);
  if (guard) {
    if_end_void(scanner->builder, guard);
  }
}

// `place` is 0 if the tile starts a segment.
static Values look_back(const Scanner *scanner, Value *number, Value *place) {
  const Scan *scan = scanner->scan;
  Value *starts = emit_immediate(scanner->builder, OP_EQ, place, 0);
  Values flag = values_slice(scanner->total, 0, scan->is_segmented);
  Value *holds_start = flag.count > 0 ? flag.at[0] : starts;
  Op *op = look_back_begin(scanner->kernel, values_drop(scanner->total, scan->is_segmented), number,
                           starts, holds_start);
  Values prefix = combiner_finish(combiner_plain(scanner->combiner), op);
  Values no_flag = values_slice(scanner->combiner.neutral, 0, scan->is_segmented);
  return values_concat(scan->host->arena, no_flag, prefix);
}

static void scan_flat_sequence(const Scan *scan) {
  Scanner scanner = scanner_begin(scan, "scan", scan->tiles);
  privatise_histograms(scanner.kernel);
  Value *number = take_ticket(scanner.kernel);
  scan_within_tile(&scanner, flat_tile(&scanner, emit_widened(scanner.builder, number)));
  Value *place = scan->is_segmented ? place_in_segment(&scanner, scanner.tile.start) : number;
  finish_tile(&scanner, look_back(&scanner, number, place));
  kernel_launch(scanner.kernel);
}

// No tile crosses from one segment to the next, so there are no flags.
static void scan_long_segments(Scan scan) {
  Builder *host = scan.host->builder;
  scan.is_segmented = false;
  choose_tiles(&scan);
  Value *segments = emit_product(host, values_slice(scan.sizes, 0, scan.sizes.count - 1));
  Value *span = emit_immediate(host, OP_ADD, segment_length(&scan), WARP_SIZE - 1);
  Value *tiles = emit_divide_up(host, span, literal_i64(host, (int64_t)scan.tile_size));
  Scanner scanner = scanner_begin(&scan, "scan_long", emit_mul(host, segments, tiles));
  privatise_histograms(scanner.kernel);
  Builder *builder = scanner.builder;
  Value *number = take_ticket(scanner.kernel);
  Space space = space_new(scanner.kernel, VALUES(segments, tiles));
  space.is_narrow = true;
  Values place = space_indices(builder, space, number);
  Value *length = kernel_import(scanner.kernel, segment_length(&scan));
  Value *first = emit_mul(builder, place.at[0], length);
  Value *end = emit_add(builder, first, length);
  scan_within_tile(&scanner, tile_within(builder, place.at[1], scan.tile_size, first, end));
  finish_tile(&scanner, look_back(&scanner, number, place.at[1]));
  kernel_launch(scanner.kernel);
}

static void scan_in_one_pass(const Scan *scan) {
  Builder *host = scan->host->builder;
  if (!scan->is_segmented) {
    scan_flat_sequence(scan);
    return;
  }
  Op *is_short = if_begin(host, rows_are_short(scan->host, scan->op));
  scan_short_rows(scan->host, scan->op);
  if_else(host, is_short, NO_VALUES);
  int64_t shortest = (int64_t)(MIN_TILES_IN_SEGMENT * scan->tile_size);
  Op *is_long = if_begin(host, emit_immediate(host, OP_GE, segment_length(scan), shortest));
  scan_long_segments(*scan);
  if_else(host, is_long, NO_VALUES);
  scan_flat_sequence(scan);
  body_end(host, NO_VALUES);
  body_end(host, NO_VALUES);
}

// Goes through the block's chunk of `share` tiles, and returns `prefix` combined with all of it.
static Values scan_chunk(Scanner *scanner, Value *host_share, Values prefix, bool is_final) {
  Builder *builder = scanner->builder;
  Kernel *kernel = scanner->kernel;
  Value *share = kernel_import(kernel, host_share);
  Value *first = emit_mul(builder, kernel_block(kernel), share);
  Value *remaining = emit_sub(builder, kernel_import(kernel, scanner->scan->tiles), first);
  for_begin(builder, emit_binary(builder, OP_MIN, share, remaining), prefix);
  const Region *loop = builder->region;
  scan_within_tile(scanner, flat_tile(scanner, emit_add(builder, first, loop->parameters.at[0])));
  if (is_final) {
    finish_tile(scanner, loop_carried(loop));
  }
  emit(builder, OP_WARP_BARRIER, NO_VALUES);
  return body_end(builder, combiner_apply(scanner->combiner, loop_carried(loop), scanner->total));
}

// Gives each chunk the combination of the totals before it. Those stay as they are, since the
// launch may be repeated.
static void scan_totals(const Scan *scan, Values totals, Values prefixes, Value *chunks) {
  Value *blocks = emit_immediate(scan->host->builder, OP_MIN, chunks, 1);
  Kernel *kernel =
      kernel_begin(scan->host, scan->op, "scan_totals", scan->blocking.threads, blocks);
  Builder *builder = kernel->device->builder;
  Combiner combiner = combiner_new(kernel, scan->is_segmented);
  Value *count = kernel_import(kernel, chunks);
  Value *threads = literal_i64(builder, scan->blocking.threads);
  for_begin(builder, emit_divide_up(builder, count, threads), combiner.neutral);
  const Region *loop = builder->region;
  Value *first = emit_mul(builder, loop->parameters.at[0], threads);
  Value *position = emit_add(builder, first, emit_cast(builder, kernel_thread(kernel), SCALAR_I64));
  Value *in_bounds = emit_binary(builder, OP_LT, position, count);

  Op *load = if_begin(builder, in_bounds);
  if_else(builder, load, partials_load(kernel, totals, combiner.neutral, position));
  Values own = body_end(builder, combiner.neutral);
  Values scanned = combiner_collective(combiner, OP_BLOCK_SCAN, own);
  Op *store = if_begin(builder, in_bounds);
  Values before = combiner_apply(combiner, loop_carried(loop), values_slice(scanned, 0, own.count));
  partials_store(kernel, prefixes, position, before);
  if_end_void(builder, store);
  body_end(builder, combiner_apply(combiner, loop_carried(loop), values_drop(scanned, own.count)));
  kernel_launch(kernel);
}

static void scan_in_two_passes(const Scan *scan) {
  Builder *host = scan->host->builder;
  Value *share = emit_divide_up(host, scan->tiles,
                                resident_blocks(scan->host, scan->blocking.threads, "scan.blocks"));
  Value *chunks = emit_divide_up(host, scan->tiles, emit_immediate(host, OP_MAX, share, 1));
  Values buffers = NO_VALUES;

  Scanner first = scanner_begin(scan, "scan_reduce", chunks);
  Values totals = partials_allocate(scan->host, first.combiner.neutral, chunks, &buffers);
  first.kernel->skips_contributions = true;
  Values total = scan_chunk(&first, share, first.combiner.neutral, false);
  Op *leader = first_thread_begin(first.kernel);
  partials_store(first.kernel, totals, kernel_block(first.kernel), total);
  if_end_void(first.builder, leader);
  kernel_launch(first.kernel);

  Values prefixes = partials_allocate(scan->host, first.combiner.neutral, chunks, &buffers);
  scan_totals(scan, totals, prefixes, chunks);

  Scanner last = scanner_begin(scan, "scan_apply", chunks);
  privatise_histograms(last.kernel);
  Values prefix =
      partials_load(last.kernel, prefixes, last.combiner.neutral, kernel_block(last.kernel));
  scan_chunk(&last, share, prefix, true);
  kernel_launch(last.kernel);
  release_buffers(scan->host, buffers);
}

void lower_segscan(Lowering *host, Op *segscan) {
  Builder *builder = host->builder;
  Scan scan = {.host = host, .op = segscan, .sizes = lowered_all(host, op_inputs(segscan))};
  scan.is_segmented = scan.sizes.count > 1;
  choose_tiles(&scan);
  scan.total = emit_product(builder, scan.sizes);
  scan.tiles = emit_divide_up(builder, scan.total, literal_i64(builder, (int64_t)scan.tile_size));
  allocate_results(host, segscan->results);

  const Settings *settings = host->pass->settings;
  Compaction form;
  bool may_look_back = settings->scan == SCAN_SINGLE_PASS && !needs_scratch(segscan) &&
                       !scan_must_fail_early(segscan);
  if (may_look_back && compaction_match(segscan, &form)) {
    lower_compaction(host, segscan, form);
  } else if (!may_look_back ||
             (settings->deterministic && !operator_is_exact(op_operator(segscan)))) {
    scan_in_two_passes(&scan);
  } else {
    scan_in_one_pass(&scan);
  }
}
