// The ops that run on the device. The entry allocates their results and reads those that are
// scalars, and a launcher hands each to its algorithm in kernels/.
#include "passes/lower/lower.h"

#include "ir/analysis/segops.h"
#include "ir/scalar.h"
#include "ir/walk.h"
#include "kernels/contraction/contraction.h"
#include "kernels/filter/filter.h"
#include "kernels/map/map.h"
#include "kernels/ragged/ragged.h"
#include "kernels/reduce/reduce.h"
#include "kernels/rows/rows.h"
#include "kernels/scan/scan.h"
#include "kernels/sort/sort.h"
#include "kernels/team/team.h"

static bool needs_device(Op *op, void *state) {
  (void)state;
  return op->code == OP_INDEX || op->code == OP_UPDATE || op->code == OP_CONTRIBUTE ||
         op_has_flag(op, FLAG_ON_DEVICE);
}

// It works on whole arrays, reads a tuning value, or calls the host's math library.
static bool needs_host(Op *op, void *state) {
  (void)state;
  if (opcode_is_scalar(op->code)) {
    return scalar_op_is_approximate(op->code, op->operands.at[0]->type.scalar) &&
           !op_has_flag(op, FLAG_ON_DEVICE);
  }
  return op_is_segop(op) || op_is_ordering(op) || op->code == OP_UPDATE_VIEW ||
         op->code == OP_TUNING;
}

// A loop that goes element by element would wait for the device in every iteration.
static bool runs_in_one_thread(Op *op) {
  if (op->code == OP_CONTRIBUTE || op_has_flag(op, FLAG_ON_DEVICE)) {
    return true;
  }
  if (!op_is_loop(op) || walk_op(op, needs_host, NULL) || needs_scratch(op) ||
      !walk_op(op, needs_device, NULL)) {
    return false;
  }
  for (size_t i = 0; i < op->results.count; i++) {
    if (value_is_array(op->results.at[i]) && !loop_updates_in_place(op, i)) {
      return false;
    }
  }
  return true;
}

// The thread leaves each scalar result in a word of its own, and updates the arrays in place.
static void lower_in_one_thread(HostCode *host, Op *op) {
  HostArray words = host_allocate(host, SCALAR_U64, HOSTS(i64(host, op->results.count)));
  KERNEL (k, host, op, "sequential", 1, i64(host, 1)) {
    lower_op(k->lowering, op);
    for (size_t i = 0; i < op->results.count; i++) {
      if (!value_is_array(op->results.at[i])) {
        store(k, imported_pointer(k, words), i, lowered(k, op->results.at[i]));
      }
    }
  }
  for (size_t i = 0; i < op->results.count; i++) {
    Value *result = op->results.at[i];
    if (value_is_array(result)) {
      Array array = lowered_array(host->lowering, loop_inits(op).at[i]);
      announce_write(host->lowering, array);
      retain_array(host->lowering, array);
      bind_array(host->lowering, result, array);
    } else {
      Pointer word = pointer_as(advance(host, host_pointer(words), i), result->type.scalar);
      bind_scalar(host->lowering, result, host_read(host, word).value);
    }
  }
  host_release(host, words);
}

// An array of one element that holds a total, which is how `defer` keeps that on the device.
static bool is_cell_of_total(const Op *op, const Op *segreduce) {
  return op && op->code == OP_ARRAY && op->operands.count == 1 &&
         op->operands.at[0]->op == segreduce;
}

// Reads the totals of a reduction of one segment. A read that nothing uses is removed later, so a
// total that only becomes a cell costs no wait.
static void hand_over_totals(Lowering *host, const Op *segreduce) {
  Map taken = {.arena = host->arena};
  for (const Op *op = segreduce->next;
       is_cell_of_total(op, segreduce) && set_add(&taken, op->operands.at[0]); op = op->next) {
    Array cell = lowered_array(host, op->operands.at[0]);
    cell.sizes = cell.strides = values_repeat(host->arena, i64(host->builder, 1), 1);
    retain_array(host, cell);
    bind_array(host, op->results.at[0], cell);
  }
  for (size_t i = 0; i < reduction_count(segreduce); i++) {
    Array total = lowered_array(host, segreduce->results.at[i]);
    Value *scalar = host_read(host->host, host_pointer(host_array_of(total))).value;
    bind_scalar(host, segreduce->results.at[i], scalar);
    release_array(host, total);
  }
}

// A filter of no elements launches nothing, and so leaves no count.
static void hand_over_count(HostCode *host, const Op *segfilter) {
  HostArray cell = lowered_array(host, segfilter->results.at[0]);
  Host count = i64(host, 0);
  IF (host, gt(host, lowered(host, segfilter->operands.at[0]), 0), VAR(count)) {
    count = host_read(host, host_pointer(cell));
  }
  bind_scalar(host->lowering, segfilter->results.at[0], count.value);
  host_release(host, cell);
}

// A scalar gets an array with no axes.
static void allocate_results(HostCode *host, const Op *op) {
  for (size_t i = 0; i < op->results.count; i++) {
    Value *result = op->results.at[i];
    Hosts sizes = lowered_all(host, result->type.sizes);
    // The rows of an empty array may have any size, even one that no check has seen.
    for (size_t axis = op_inputs(op).count; op_is_segop(op) && axis < sizes.count; axis++) {
      sizes.at[axis] = max(host, sizes.at[axis], 0);
    }
    bind_array(host->lowering, result,
               plain_array(host_allocate(host, result->type.scalar, sizes)));
  }
}

static void allocate_together(HostCode *host, const Op *together) {
  const Region *body = together->regions.at[0];
  FOR_EACH_OP (segmap, body) {
    allocate_results(host, segmap);
  }
  for (size_t i = 0; i < body->yields.count; i++) {
    bind_array(host->lowering, together->results.at[i],
               lowered_array(host->lowering, body->yields.at[i]));
  }
}

bool lower_on_device(HostCode *host, Op *op) {
  if (runs_in_one_thread(op)) {
    lower_in_one_thread(host, op);
    return true;
  }
  if (op->code == OP_TOGETHER) {
    allocate_together(host, op);
  } else if (op_is_kernel(op)) {
    allocate_results(host, op);
  } else {
    return false;
  }
  call_launcher(host, op);
  if (op->code == OP_SEGREDUCE && op_inputs(op).count == 1) {
    hand_over_totals(host->lowering, op);
  } else if (op->code == OP_SEGFILTER) {
    hand_over_count(host, op);
  }
  return true;
}

void launch_op(HostCode *host, Op *op) {
  if (lower_by_tiling(host, op)) {
    return;
  }
  if (op_is_ordering(op)) {
    lower_ordering(host, op);
  } else if (op->code == OP_TOGETHER) {
    lower_together(host, op);
  } else if (op->code == OP_SEGMAP && ragged_op_of(op)) {
    lower_ragged(host, op);
  } else if (op_is_team(op)) {
    lower_team(host, op);
  } else if (op->code == OP_SEGMAP) {
    lower_with_rows(host, op, lower_segmap);
  } else if (op->code == OP_SEGREDUCE) {
    lower_with_rows(host, op, lower_segreduce);
  } else if (op->code == OP_SEGFILTER) {
    if (needs_scratch(op)) {
      trap_raise(host->arena->trap, STATUS_REJECTED, op->attributes.location,
                 "this segfilter needs the heap; run expand-filters before lower");
    }
    lower_segfilter(host, op);
  } else {
    lower_with_rows(host, op, lower_segscan);
  }
}
