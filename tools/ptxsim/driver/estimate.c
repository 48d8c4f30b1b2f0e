// The entry points that NVIDIA's driver lacks: what the timing model says of a launch, and the
// span.
#include "driver/driver.h"

static const char *meaning_of(Limit limit) {
  switch (limit) {
  case LIMIT_LAUNCH:
    return "It ends before the host can launch another, so fewer launches would help most.";
  case LIMIT_DRAM:
    return "It keeps the GPU's main memory busy, so only moving fewer bytes would help much.";
  case LIMIT_L2:
    return "It keeps busy the cache that multiprocessors share, a part of it, or the paths to it.";
  case LIMIT_ATOMICS:
    return "Many threads update the same few addresses in global memory, and must take turns.";
  case LIMIT_SHARED_PIPE:
    return "Its loads, stores and shuffles queue for the one path to shared memory and the L1.";
  case LIMIT_ISSUE:
    return "It starts instructions as fast as the GPU can, so only fewer of them would help.";
  case LIMIT_INTEGER_PIPE:
    return "It keeps the integer units busy, which also compare, select and compute addresses.";
  case LIMIT_DOUBLE_PIPE:
    return "It keeps the units for 64-bit floats busy, which are slower than those for 32 bits.";
  case LIMIT_SPECIAL_PIPE:
    return "It keeps busy the few units for exponentials, roots, divisions and conversions.";
  case LIMIT_FEW_BLOCKS:
    return "Most of the GPU stands idle, since the work is shared among too few threads.";
  case LIMIT_MEMORY_LATENCY:
    return "Its threads mostly wait for loads, with too few in flight to keep memory busy.";
  case LIMIT_INSTRUCTION_LATENCY:
    return "Its instructions mostly wait for earlier ones, with too few warps to fill the gaps.";
  case LIMIT_OTHER_THREADS:
    return "Its threads mostly wait for each other, at barriers or for what other blocks write.";
  case LIMIT_COUNT:
    break;
  }
  return "";
}

static CUresult get_estimate(PtxsimEstimate *estimate, CUevent event) {
  if (!settings.timing) {
    return CUDA_ERROR_NOT_SUPPORTED;
  }
  if (!estimate || !is_handle(event, HANDLE_EVENT) || !event->is_recorded) {
    return estimate ? CUDA_ERROR_INVALID_HANDLE : CUDA_ERROR_INVALID_VALUE;
  }
  if (event->pending != 0) {
    return CUDA_ERROR_NOT_READY;
  }
  const Estimate *launch = &event->latest_launch;
  *estimate = (PtxsimEstimate){.milliseconds = launch->nanoseconds / 1e6,
                               .dram_bytes = launch->dram_bytes,
                               .l2_bytes = launch->l2_bytes,
                               .limit = limit_name(launch->limit),
                               .meaning = meaning_of(launch->limit),
                               .bytes_in_flight = launch->bytes_in_flight,
                               .resident_warps = (uint32_t)launch->resident_warps,
                               .registers = launch->allocation.registers,
                               .registers_are_exact = launch->allocation.is_exact};
  return CUDA_SUCCESS;
}

CUresult ptxsimEventEstimate(PtxsimEstimate *estimate, CUevent event) {
  return LOCKED(NEEDS_CONTEXT, get_estimate(estimate, event));
}

static CUresult get_span(uint64_t *span) {
  if (!span) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  *span = stats_span();
  return CUDA_SUCCESS;
}

CUresult ptxsimSpanInstructions(uint64_t *span) {
  return LOCKED(NEEDS_INIT, get_span(span));
}
