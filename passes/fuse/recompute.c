// Weighs computing a producer's elements at each read against storing them. Both costs are for one
// element of the producer, and in instructions: the model of ir/analysis/estimate.h says how many a
// thread could run in the time that memory takes to move a byte.
//
//   recomputing:  runs * arithmetic + reads * the producer's reads + kernels * its inputs' bytes
//   storing:      the producer, once + reads * a read + (1 + kernels) * its results' bytes + a launch
//
// Fusion comes before any size is known, so those that are no literals count as nominal.
#include "passes/fuse/fuse.h"

#include "ir/analysis/costs.h"
#include "ir/analysis/estimate.h"

enum {
  // In instructions. An access to global memory holds the L1 for two cycles.
  ACCESS_COST = 6,
  SHARED_BYTE_COST = 1,
  // The elements that share the cost of a producer's launch.
  NOMINAL_ELEMENTS = 1 << 20,
};

// The bytes that the map reads, at its own indices, from the results of scans over its space. If it
// is stored, it joins those scans and has them in registers.
static double bytes_from_scans(const Op *segmap) {
  const Region *body = segmap->regions.at[0];
  double bytes = 0;
  FOR_EACH_OP (op, body) {
    const Op *scan = op->code == OP_INDEX ? value_defined_by(op->operands.at[0], OP_SEGSCAN) : NULL;
    if (scan && scan->parent == segmap->parent &&
        values_equal(op_inputs(scan), op_inputs(segmap)) &&
        values_equal(op_group(op, LABEL_AT), body->parameters)) {
      bytes += (double)scalar_bytes(op->results.at[0]->type.scalar);
    }
  }
  return bytes;
}

RecomputingCosts weigh_recomputing(const Op *segmap, OpSummary producer, Readership readers) {
  double results = (double)segmap->results.count;
  double result_bytes = 0;
  for (size_t i = 0; i < segmap->results.count; i++) {
    result_bytes += (double)scalar_bytes(segmap->results.at[i]->type.scalar);
  }
  // What a nest passes from one of its segops to the next may stay in a team's shared memory, and
  // a small array in a thread's.
  bool may_be_shared = op_is_inside_segop(segmap) &&
                       (readers.can_take_it_in || fits_registers(segmap->results.at[0]->type));
  double byte_cost = may_be_shared ? SHARED_BYTE_COST : instructions_per_byte();
  double accesses = (double)producer.reads * ACCESS_COST;
  double stored_accesses = results * ACCESS_COST;
  double inputs = (double)producer.read_bytes * byte_cost;

  RecomputingCosts costs;
  costs.recomputing =
      readers.runs * producer.arithmetic + readers.reads * accesses + readers.kernels * inputs;
  // A consumer that takes the producer in writes its array, and need not read that.
  double spared = readers.can_take_it_in;
  double scanned = bytes_from_scans(segmap);
  bool needs_launch = !readers.can_take_it_in && !may_be_shared && scanned == 0;
  double launch = needs_launch ? launch_cost_in_bytes() / NOMINAL_ELEMENTS : 0;
  costs.storing = producer.arithmetic + accesses + inputs - scanned * byte_cost +
                  (1 + readers.reads - spared) * stored_accesses +
                  ((1 + readers.kernels - spared) * result_bytes + launch) * byte_cost;
  // What a read costs either way would only hide the difference.
  double common = (readers.reads - 1) * (accesses < stored_accesses ? accesses : stored_accesses);
  return (RecomputingCosts){costs.recomputing - common, costs.storing - common};
}

// A thread on its own waits for each instruction, and for each read.
bool is_as_quick_as_read(OpSummary producer) {
  return producer.reads <= 1 && producer.arithmetic * INSTRUCTION_LATENCY < SHARED_LATENCY;
}
