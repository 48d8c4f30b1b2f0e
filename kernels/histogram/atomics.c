// Private bins cost each block a pass over all of them, and an atomic for each sector that it has
// touched. Global bins cost an atomic for each sector that a warp touches, and those on one line
// take turns. How many meet there depends on the keys, which the host does not see, so it expects
// some keys to be common.
#include "kernels/histogram/atomics.h"

#include "ir/analysis/estimate.h"

// The cycles for which a multiprocessor is busy with an element, with clearing and merging a bin,
// and with a global atomic on a sector.
static const double ELEMENT_CYCLES = 0.6;
static const double BIN_CYCLES = 0.3;
static const double SECTOR_CYCLES = 4.4;
// Those for an element and for a bin of a slab, whose atomics are the fastest.
static const double SLAB_ELEMENT_CYCLES = 0.3;
static const double SLAB_BIN_CYCLES = 0.18;
// The cycles for which an atomic on a sector holds its line.
static const double TURN_CYCLES = 5.8;
// The share of all atomics that is expected on the busiest line, once warps have merged equal keys.
static const double BUSIEST_SHARE = 1.0 / 40;

enum {
  SECTORS_PER_LINE = 4,
  // A lane takes this many neighbours one by one, so a warp comes to a row's sectors that often.
  NEIGHBOURS = 4,
};

typedef struct {
  const Algebra *algebra;
  Formula per_multiprocessor;
  Formula elements;
  Formula bins;
  Formula bin_sectors; // That all the bins take.
  Formula row_length;
} AtomicsModel;

static Formula private_cycles(const AtomicsModel *model, Formula blocks) {
  const Algebra *a = model->algebra;
  Formula own = formula_divide(a, model->elements, blocks);
  Formula merged = formula_min(a, model->bin_sectors, own);
  Formula each = formula_add(a, formula_times(a, own, ELEMENT_CYCLES),
                             formula_times(a, model->bins, BIN_CYCLES));
  each = formula_add(a, each, formula_times(a, merged, SECTOR_CYCLES));
  Formula sharing = formula_multiply(a, blocks, model->per_multiprocessor);
  return formula_multiply(a, each, formula_max(a, sharing, formula_number(a, 1)));
}

static Formula global_cycles(const AtomicsModel *model, double turn_cycles) {
  const Algebra *a = model->algebra;
  Formula one = formula_number(a, 1);
  Formula visits =
      formula_divide(a, model->elements,
                     formula_max(a, formula_times(a, model->row_length, 1.0 / NEIGHBOURS), one));
  Formula per_bin = formula_divide(a, model->bin_sectors, formula_max(a, model->bins, one));
  Formula row_sectors = formula_max(a, formula_multiply(a, model->row_length, per_bin), one);
  Formula sectors = formula_multiply(a, visits, row_sectors);
  Formula work = formula_add(a, formula_times(a, model->elements, ELEMENT_CYCLES),
                             formula_times(a, sectors, SECTOR_CYCLES));

  Formula in_line = formula_min(a, row_sectors, formula_number(a, SECTORS_PER_LINE));
  Formula common = formula_times(a, formula_multiply(a, visits, in_line), BUSIEST_SHARE);
  Formula even = formula_divide(a, formula_times(a, sectors, SECTORS_PER_LINE), model->bin_sectors);
  return formula_max(a, formula_multiply(a, work, model->per_multiprocessor),
                     formula_times(a, formula_max(a, common, even), turn_cycles));
}

Host prefers_private_bins(HostCode *host, Contributions contributions, Host blocks) {
  Estimator *estimator = estimator_on_host(host->builder, host->arena, NULL);
  const Algebra *a = &estimator->algebra;
  Formula bytes = formula_of(a, contributions.footprint.bytes.value);
  AtomicsModel model = {a,
                        estimator->per_multiprocessor,
                        formula_of(a, contributions.elements.value),
                        formula_of(a, contributions.footprint.bins.value),
                        formula_times(a, bytes, 1.0 / SECTOR_BYTES),
                        formula_of(a, max(host, contributions.row_length, 1).value)};
  // A lock or a compare-and-swap takes its turn for a whole trip to the L2.
  double turn_cycles = contributions.has_atomics ? TURN_CYCLES : L2_LATENCY;
  Formula privately = private_cycles(&model, formula_of(a, max(host, blocks, 1).value));
  return as_host(emit_at_most(a, privately, global_cycles(&model, turn_cycles)));
}

// Slabs read every element several times, so they must win even if no key is common.
Host prefers_slabs(HostCode *host, Host sharers, Host slabs, Host elements, Host slab_length) {
  Estimator *estimator = estimator_on_host(host->builder, host->arena, NULL);
  const Algebra *a = &estimator->algebra;
  Formula all = formula_of(a, elements.value);
  Formula own = formula_divide(a, all, formula_of(a, sharers.value));
  Formula each = formula_add(a, formula_times(a, own, SLAB_ELEMENT_CYCLES),
                             formula_times(a, formula_of(a, slab_length.value), SLAB_BIN_CYCLES));
  Formula global = formula_multiply(a, formula_times(a, all, ELEMENT_CYCLES + SECTOR_CYCLES),
                                    estimator->per_multiprocessor);
  return both(host, le(host, slabs, multiprocessors(host)), as_host(emit_at_most(a, each, global)));
}
