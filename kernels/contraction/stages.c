// Brings the staged values of a stage into shared memory, where each is laid out by step:
//
//   fetched[r] = *(float4 *)&xs[min(row, rows - 1), min(step, steps - 4)];       // fetch_stage
//   ...                                                  // the steps of the stage before
//   for (j < 4) shared[buffer][step + j][row] = producer(fetched[r][j]);         // store_stage
//
// Neighbouring threads take *runs* of cells that are neighbours in global memory. A run is a vector
// if the host finds the reads aligned, and otherwise one cell. Past the last place or step a thread
// reads the last run again, so no read needs a branch.
#include "kernels/contraction/internal.h"

enum {
  LINE_CELLS = 32 // A cache line of f32.
};

// Runs.

// How many cells of a staged value one access can read and store.
static size_t longest_run(const Staged *staged) {
  size_t run = staged->runs.count > 0 ? vector_width(VALUES(staged->value)) : 1;
  for (size_t i = 0; i < staged->runs.count; i++) {
    size_t fitting = vector_width(staged->runs.at[i].op->results);
    run = fitting < run ? fitting : run;
  }
  return run < MAX_RUN ? run : MAX_RUN;
}

static Host read_is_aligned(HostCode *host, RunRead read, const Value *moving, size_t run) {
  HostArray array = lowered_array(host, read.op->operands.at[0]);
  Host holds = both(host, eq(host, hosts_last(array.strides), 1),
                    is_aligned(host, array.address, run * scalar_bytes(array.scalar)));
  for (size_t axis = 0; axis + 1 < array.strides.count; axis++) {
    holds = both(host, holds, is_multiple(host, array.strides.at[axis], run));
  }
  for (size_t i = 0; i < read.last.count; i++) {
    const Value *variable = read.last.at[i].variable;
    if (variable != moving) {
      Value *factor = emit_affine_coefficient(&host->lowering->rewriter, read.last, variable);
      holds = both(host, holds, is_multiple(host, as_host(factor), run));
    }
  }
  return holds;
}

Host runs_are_aligned(HostCode *host, const TiledLaunch *launch, const Staged *staged) {
  size_t run = longest_run(staged);
  if (run == 1) {
    return boolean(host, false);
  }
  Hosts sizes = staged->is_along_loop ? launch->counts : launch->sizes[staged->side];
  Host holds = is_multiple(host, hosts_last(sizes), run);
  for (size_t i = 0; i < staged->runs.count; i++) {
    holds = both(host, holds, read_is_aligned(host, staged->runs.at[i], staged->moving, run));
  }
  return holds;
}

// One staged value in one stage.
typedef struct {
  const TiledBlock *block;
  const Staged *staged;
  size_t number;
  TileStage stage;
  size_t run;
} StageCopy;

// The copy with the longest runs that the geometry allows.
static StageCopy copy_of(const TiledBlock *block, size_t number, TileStage stage) {
  const Staged *staged = &block->tiling->staged.at[number];
  StageCopy copy = {block, staged, number, stage, longest_run(staged)};
  size_t length = tile_length(block->geometry, staged->side);
  while (copy.run > thread_cells(block->geometry, staged) ||
         (!staged->is_along_loop && copy.run > length)) {
    copy.run /= 2;
  }
  return copy;
}

static StageCopy cell_by_cell(StageCopy copy) {
  copy.run = 1;
  return copy;
}

static Value *uses_runs(Kernel *k, StageCopy copy) {
  return copy.run > 1 ? imported(k, copy.block->launch->has_runs[copy.number]) : boolean(k, false);
}

// Cells.

// Both are i32, and count from the start of the stage and the tile.
typedef struct {
  Value *step;
  Value *place;
} StageCell;

static Value *has_cells(Kernel *k, StageCopy copy) {
  TileGeometry geometry = copy.block->geometry;
  size_t cells = geometry.depth * tile_length(geometry, copy.staged->side);
  return cells < tile_threads(geometry) ? lt(k, thread_id(k), cells) : boolean(k, true);
}

// How many neighbouring threads take neighbouring runs. Fewer give a thread more cells of one
// place, for which it keeps an address, or of one step, whose counters it works out.
static size_t lanes_in_line(StageCopy copy, size_t runs) {
  TileGeometry geometry = copy.block->geometry;
  bool is_along_loop = copy.staged->is_along_loop;
  size_t lines = is_along_loop ? tile_length(geometry, copy.staged->side) : geometry.depth;
  size_t lanes = runs < tile_threads(geometry) ? runs : tile_threads(geometry);
  size_t most = lanes;
  if (is_along_loop || copy.block->tiling->counters.count > 1) {
    most = is_along_loop ? LINE_CELLS / copy.run : LINE_CELLS / 2;
  }
  while (lanes > most && lanes * lines > tile_threads(geometry)) {
    lanes /= 2;
  }
  return lanes;
}

// The first cell of the run that a thread copies in a round.
static StageCell own_run(Kernel *k, StageCopy copy, Value *thread, size_t round) {
  TileGeometry geometry = copy.block->geometry;
  bool is_along_loop = copy.staged->is_along_loop;
  size_t runs =
      (is_along_loop ? geometry.depth : tile_length(geometry, copy.staged->side)) / copy.run;
  size_t lanes = lanes_in_line(copy, runs);
  size_t rounds_in_line = runs / lanes;
  Division at = divide_by_power(k, thread, lanes);
  Value *line = add(k, at.quotient, round / rounds_in_line * (tile_threads(geometry) / lanes));
  Value *cell = mul(k, add(k, at.remainder, round % rounds_in_line * lanes), copy.run);
  return is_along_loop ? (StageCell){cell, line} : (StageCell){line, cell};
}

// LLVM works out the address of each place before the loop, even those of the lone cells of a
// launch that uses runs. In a brief loop that does not repay the registers, so this hides that the
// places stay the same, behind a term that is 0.
static Value *room_in_stage(Kernel *k, StageCopy copy) {
  Value *room = copy.block->room[copy.staged->side];
  bool hides = copy.block->geometry.is_brief && copy.staged->is_along_loop && copy.run == 1 &&
               copy.staged->runs.count > 0;
  return hides ? add(k, room, shr(k, copy.stage.first, POSITION_BITS)) : room;
}

// Binds the indices to those of a run's cell.
static void bind_cell(Kernel *k, StageCopy copy, StageCell first, size_t cell) {
  const TiledBlock *block = copy.block;
  Side side = copy.staged->side;
  bool is_along_loop = copy.staged->is_along_loop;
  Value *step = min(k, first.step, sub(k, copy.stage.left, is_along_loop ? copy.run : 1));
  bind_step(k, block, add(k, copy.stage.first, add(k, step, is_along_loop ? cell : 0)));
  if (side != SIDE_NEITHER) {
    Value *place =
        min(k, first.place, sub(k, room_in_stage(k, copy), is_along_loop ? 1 : copy.run));
    bind_place(k, block, side, add(k, place, is_along_loop ? 0 : cell));
  }
}

// Shared memory.

// The cell of a staged value at this distance from the start of its stage.
static Pointer cell_at(Kernel *k, const TiledBlock *block, size_t number, TileStage stage,
                       Value *offset) {
  const Tiling *tiling = block->tiling;
  size_t before = 0;
  size_t all = 0;
  for (size_t i = 0; i < tiling->staged.count; i++) {
    before = i == number ? all : before;
    all += stage_bytes(block->geometry, &tiling->staged.at[i]);
  }
  Scalar scalar = tiling->staged.at[number].value->type.scalar;
  Pointer first = pointer_as(advance(k, block->memory, i32(k, before)), scalar);
  return advance(k, first, add(k, mul(k, stage.buffer, all / scalar_bytes(scalar)), offset));
}

static Value *step_offset(Kernel *k, TileGeometry geometry, const Staged *staged, Value *step) {
  Value *skews = divide_by_power(k, step, SKEW_STEPS).quotient;
  return add(k, mul(k, step, step_pitch(geometry, staged)),
             mul(k, skews, step_skew(geometry, staged)));
}

static Value *cell_offset(Kernel *k, StageCopy copy, StageCell cell) {
  return add(k, step_offset(k, copy.block->geometry, copy.staged, cell.step), cell.place);
}

// Fetching and storing.

static Values read_run(Kernel *k, const Op *read, size_t run) {
  Array array = lowered_array(k, read->operands.at[0]);
  array.strides = values_copy(k->arena, array.strides);
  array.strides.at[array.strides.count - 1] = i64(k, 1);
  Values indices = lowered_all(k, op_group(read, LABEL_AT));
  return load_vector(k, array_element(k->builder, array, indices), 0, run);
}

static bool is_run_read(const Staged *staged, const Op *op) {
  for (size_t i = 0; i < staged->runs.count; i++) {
    if (staged->runs.at[i].op == op) {
      return true;
    }
  }
  return false;
}

// Gives each of the staged value's `reads`, for one cell of the run after another. What comes after
// the last of them is left for later, so that nothing waits for them here.
static Values fetch_run(Kernel *k, StageCopy copy, size_t round) {
  const Staged *staged = copy.staged;
  bind_cell(k, copy, own_run(k, copy, thread_id(k), round), 0);
  size_t count = staged->reads.count;
  Values fetched = values_repeat(k->arena, NULL, copy.run * count);
  for (size_t i = 0, done = 0; done < count; i++) {
    Op *op = staged->ops.at[i];
    Values run = NO_VALUES;
    if (copy.run > 1 && is_run_read(staged, op)) {
      run = read_run(k, op, copy.run);
      bind_scalar(k->lowering, op->results.at[0], run.at[0]);
    } else {
      lower_op(k->lowering, op);
    }
    for (size_t result = 0; op_is_read(op) && result < op->results.count; result++, done++) {
      for (size_t cell = 0; cell < copy.run; cell++) {
        fetched.at[cell * count + done] =
            run.count > 0 ? run.at[cell] : lowered(k, op->results.at[result]);
      }
    }
  }
  return fetched;
}

static Values fetch_runs(Kernel *k, StageCopy copy) {
  Values fetched = NO_VALUES;
  for (size_t round = 0; round < thread_cells(copy.block->geometry, copy.staged) / copy.run;
       round++) {
    values_append(k->arena, &fetched, fetch_run(k, copy, round));
  }
  return fetched;
}

static Values zeros_for(Kernel *k, const TiledBlock *block, const Staged *staged) {
  Values zeros = NO_VALUES;
  for (size_t cell = 0; cell < thread_cells(block->geometry, staged); cell++) {
    values_append(k->arena, &zeros, literal_zeros(k->builder, staged->reads));
  }
  return zeros;
}

Values nothing_fetched(Kernel *k, const TiledBlock *block) {
  Values zeros = NO_VALUES;
  for (size_t i = 0; i < block->tiling->staged.count; i++) {
    values_append(k->arena, &zeros, zeros_for(k, block, &block->tiling->staged.at[i]));
  }
  return zeros;
}

Values fetch_stage(Kernel *k, const TiledBlock *block, TileStage stage) {
  Values all = NO_VALUES;
  for (size_t i = 0; i < block->tiling->staged.count; i++) {
    StageCopy copy = copy_of(block, i, stage);
    Values fetched = zeros_for(k, block, copy.staged);
    IF (k, uses_runs(k, copy), VAR(fetched)) {
      fetched = fetch_runs(k, copy);
    } else IF (k, has_cells(k, copy), VAR(fetched)) {
      fetched = fetch_runs(k, cell_by_cell(copy));
    }
    values_append(k->arena, &all, fetched);
  }
  return all;
}

static Value *compute_cell(Kernel *k, const Staged *staged, Values read) {
  bind_scalars(k->lowering, staged->reads, read);
  for (size_t i = 0; i < staged->ops.count; i++) {
    if (!op_is_read(staged->ops.at[i])) {
      lower_op(k->lowering, staged->ops.at[i]);
    }
  }
  return lowered(k, staged->value);
}

static void store_runs(Kernel *k, StageCopy copy, Values fetched) {
  const Staged *staged = copy.staged;
  TileGeometry geometry = copy.block->geometry;
  // A thread's runs are at literal distances from its first, so it needs only one address.
  StageCell own = own_run(k, copy, thread_id(k), 0);
  Pointer start = cell_at(k, copy.block, copy.number, copy.stage, cell_offset(k, copy, own));
  size_t pitch = step_pitch(geometry, staged);
  for (size_t round = 0; round < thread_cells(geometry, staged) / copy.run; round++) {
    StageCell first = own_run(k, copy, thread_id(k), round);
    Values run = NO_VALUES;
    for (size_t cell = 0; cell < copy.run; cell++) {
      bind_cell(k, copy, first, cell);
      Values read = values_take(&fetched, staged->reads.count);
      VECTOR_PUSH(k->arena, &run, compute_cell(k, staged, read));
    }
    Pointer p = advance(k, start, cell_offset(k, copy, own_run(k, copy, i32(k, 0), round)));
    size_t width = staged->is_along_loop && pitch > 1 ? 1 : copy.run;
    for (size_t cell = 0; cell < copy.run; cell += width) {
      store_vector(k, p, i32(k, cell * pitch), values_slice(run, cell, width));
    }
  }
}

void store_stage(Kernel *k, const TiledBlock *block, TileStage stage, Values fetched) {
  for (size_t i = 0; i < block->tiling->staged.count; i++) {
    StageCopy copy = copy_of(block, i, stage);
    Values own = values_take(&fetched,
                             thread_cells(block->geometry, copy.staged) * copy.staged->reads.count);
    IF (k, uses_runs(k, copy)) {
      store_runs(k, copy, own);
    } else IF (k, has_cells(k, copy)) {
      store_runs(k, cell_by_cell(copy), own);
    }
  }
}

// Loading.

// Where a step has only one cell, those of neighbouring steps are one vector, which LLVM loads
// once.
Values load_items(Kernel *k, const TiledBlock *block, size_t number, StepGroup group,
                  size_t ahead) {
  TileGeometry geometry = block->geometry;
  const Staged *staged = &block->tiling->staged.at[number];
  Side side = staged->side;
  Value *own = add(k, step_offset(k, geometry, staged, group.first), item_place(k, block, side, 0));
  Pointers first = {(Pointer[]){cell_at(k, block, number, group.stage, own)}, 1, 0};
  if (step_pitch(geometry, staged) == 1) {
    size_t steps = group.count < MAX_RUN ? group.count : MAX_RUN;
    return load_tuples(k, first, i32(k, ahead / steps * steps), steps)[ahead % steps];
  }
  Value *offset = step_offset(k, geometry, staged, i32(k, ahead));
  size_t run = item_run(geometry, side);
  Values loaded = NO_VALUES;
  for (size_t item = 0; item < geometry.items[side]; item += run) {
    Values *tuples = load_tuples(k, first, add(k, offset, item * geometry.lanes[side]), run);
    for (size_t i = 0; i < run; i++) {
      values_append(k->arena, &loaded, tuples[i]);
    }
  }
  return loaded;
}
