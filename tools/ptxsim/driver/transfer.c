// Allocation, copies and memsets.
#include "check/check.h"
#include "driver/driver.h"

#include <inttypes.h>
#include <string.h>

enum {
  // The driver promises nothing about when it reads pageable memory, but many programs count on its
  // reading a small value at once.
  EAGER_COPY_BYTES = 64 * 1024
};

static CUresult allocate(CUdeviceptr *address, RegionKind kind, size_t size) {
  if (!address || size == 0) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  const Region *region = region_allocate(kind, size);
  if (!region) {
    return CUDA_ERROR_OUT_OF_MEMORY;
  }
  *address = region->start;
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc_v2(CUdeviceptr *address, size_t size) {
  return LOCKED(NEEDS_CONTEXT, allocate(address, REGION_DEVICE, size));
}

// Here managed, pinned, portable and mapped memory are all the same, so flags change nothing.
CUresult cuMemAllocManaged(CUdeviceptr *address, size_t size, unsigned flags) {
  (void)flags;
  return LOCKED(NEEDS_CONTEXT, allocate(address, REGION_HOST, size));
}

CUresult cuMemHostAlloc(void **pointer, size_t size, unsigned flags) {
  CUdeviceptr address = 0;
  CUresult result = pointer ? cuMemAllocManaged(&address, size, flags) : CUDA_ERROR_INVALID_VALUE;
  if (result == CUDA_SUCCESS) {
    *pointer = (void *)(uintptr_t)address;
  }
  return result;
}

CUresult cuMemAllocHost_v2(void **pointer, size_t size) {
  return cuMemHostAlloc(pointer, size, 0);
}

static CUresult map_host_pointer(CUdeviceptr *address, void *pointer, unsigned flags) {
  const Region *region = region_find((uintptr_t)pointer);
  if (!address || flags != 0 || !region || region->kind != REGION_HOST) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  *address = (uintptr_t)pointer;
  return CUDA_SUCCESS;
}

CUresult cuMemHostGetDevicePointer_v2(CUdeviceptr *address, void *pointer, unsigned flags) {
  return LOCKED(NEEDS_CONTEXT, map_host_pointer(address, pointer, flags));
}

// Memory that the driver does not know has the type 0.
static CUresult describe_pointer(unsigned count, const int *attributes, void **values,
                                 CUdeviceptr address) {
  const Region *region = region_find(address);
  unsigned type = 0;
  if (region) {
    type = region->kind == REGION_HOST ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE;
  }
  for (unsigned i = 0; i < count; i++) {
    if (!attributes || !values || !values[i] || attributes[i] != CU_POINTER_ATTRIBUTE_MEMORY_TYPE) {
      return CUDA_ERROR_INVALID_VALUE;
    }
    *(unsigned *)values[i] = type;
  }
  return CUDA_SUCCESS;
}

CUresult cuPointerGetAttributes(unsigned count, const int *attributes, void **values,
                                CUdeviceptr address) {
  return LOCKED(NEEDS_INIT, describe_pointer(count, attributes, values, address));
}

static CUresult free_memory(uint64_t address, bool must_be_host) {
  if (address == 0) {
    return CUDA_SUCCESS;
  }
  Region *region = region_find(address);
  if (!region || region->start != address ||
      (region->kind != REGION_HOST && (must_be_host || region->kind != REGION_DEVICE))) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  CUresult result = finish_outstanding_work();
  region_free(region);
  return result;
}

CUresult cuMemFree_v2(CUdeviceptr address) {
  return LOCKED(NEEDS_CONTEXT, free_memory(address, false));
}

CUresult cuMemFreeHost(void *pointer) {
  return LOCKED(NEEDS_CONTEXT, free_memory((uintptr_t)pointer, true));
}

static CUresult get_info(size_t *available, size_t *total) {
  if (available) {
    *available = settings.memory_bytes - device_bytes_in_use();
  }
  if (total) {
    *total = settings.memory_bytes;
  }
  return CUDA_SUCCESS;
}

CUresult cuMemGetInfo_v2(size_t *available, size_t *total) {
  return LOCKED(NEEDS_CONTEXT, get_info(available, total));
}

static bool is_on_device(Endpoint end) {
  return end.region && end.region->kind != REGION_HOST;
}

static uint64_t offset_of(Endpoint end) {
  return (uint64_t)(end.bytes - end.region->bytes);
}

static uint64_t address_of(Endpoint end) {
  return end.region->start + offset_of(end);
}

CUresult perform_copy(const Work *work) {
  Endpoint to = work->to;
  Endpoint from = work->from;
  if (is_on_device(from) && !is_on_device(to) &&
      !check_copy_to_host(from.region, offset_of(from), work->size)) {
    return CUDA_ERROR_LAUNCH_FAILED;
  }
  memmove(to.bytes, from.bytes, work->size);
  if (is_on_device(to) != is_on_device(from)) {
    timeline_add_host_transfer();
  }
  if (!is_on_device(to)) {
    return CUDA_SUCCESS;
  }
  if (!is_on_device(from)) {
    forget_cached(address_of(to), work->size);
    region_mark_written(to.region, offset_of(to), work->size);
    return CUDA_SUCCESS;
  }
  stats_add_transfer(address_of(to), address_of(from), work->size);
  if (settings.check) {
    copy_taint(to.region, offset_of(to), from.region, offset_of(from), work->size);
  }
  return CUDA_SUCCESS;
}

CUresult perform_fill(const Work *work) {
  uint8_t *bytes = work->to.bytes;
  memcpy(bytes, &work->pattern, work->pattern_bytes);
  for (uint64_t done = work->pattern_bytes; done < work->size; done *= 2) {
    memcpy(bytes + done, bytes, smaller(done, work->size - done));
  }
  region_mark_written(work->to.region, offset_of(work->to), work->size);
  stats_add_transfer(address_of(work->to), 0, work->size);
  return CUDA_SUCCESS;
}

// What a call says about each of its addresses.
typedef enum {
  ON_HOST,
  ON_DEVICE,
  ON_EITHER,
} Side;

static bool find_endpoint(Endpoint *end, uint64_t address, uint64_t size, Side side) {
  Region *region = region_find(address);
  if (!region) {
    *end = (Endpoint){NULL, (uint8_t *)(uintptr_t)address};
    return side != ON_DEVICE && address != 0 && address < 1ULL << 48;
  }
  uint64_t offset = address - region->start;
  *end = (Endpoint){region, region->bytes + offset};
  return offset < region->size && size <= region->size - offset &&
         (side != ON_HOST || region->kind == REGION_HOST);
}

typedef struct {
  uint64_t to, from, size;
  Side to_side, from_side;
  bool blocks;
} Copy;

// A GPU moves the parts of a copy in any order. One onto itself cannot show that.
static bool overlaps(Copy copy) {
  return copy.to != copy.from &&
         larger(copy.to, copy.from) - smaller(copy.to, copy.from) < copy.size;
}

static CUresult submit_copy(Copy copy, CUstream stream) {
  if (!resolve_stream(&stream)) {
    return CUDA_ERROR_INVALID_HANDLE;
  }
  if (copy.size == 0) {
    return CUDA_SUCCESS;
  }
  Work work = {WORK_COPY, stream, .size = copy.size};
  if (!find_endpoint(&work.to, copy.to, copy.size, copy.to_side) ||
      !find_endpoint(&work.from, copy.from, copy.size, copy.from_side)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  if (settings.check && overlaps(copy)) {
    report("a copy of %" PRIu64 " bytes overlaps its source", copy.size);
    return CUDA_ERROR_INVALID_VALUE;
  }
  if (settings.hostile && !work.from.region && !copy.blocks && copy.size <= EAGER_COPY_BYTES) {
    work.owned = memcpy(allocate_aligned(copy.size), work.from.bytes, copy.size);
    work.from.bytes = work.owned;
  }
  CUresult result = submit(work);
  bool involves_host = !is_on_device(work.to) || !is_on_device(work.from);
  return copy.blocks && involves_host ? synchronize(stream) : result;
}

static CUresult copy_memory(Copy copy, CUstream stream) {
  return LOCKED(NEEDS_CONTEXT, submit_copy(copy, stream));
}

CUresult cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t size) {
  return copy_memory((Copy){to, from, size, ON_EITHER, ON_EITHER, true}, NULL);
}

CUresult cuMemcpyHtoD_v2(CUdeviceptr to, const void *from, size_t size) {
  return copy_memory((Copy){to, (uintptr_t)from, size, ON_DEVICE, ON_HOST, true}, NULL);
}

CUresult cuMemcpyDtoH_v2(void *to, CUdeviceptr from, size_t size) {
  return copy_memory((Copy){(uintptr_t)to, from, size, ON_HOST, ON_DEVICE, true}, NULL);
}

CUresult cuMemcpyDtoD_v2(CUdeviceptr to, CUdeviceptr from, size_t size) {
  return cuMemcpyDtoDAsync_v2(to, from, size, NULL);
}

CUresult cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  return copy_memory((Copy){to, from, size, ON_EITHER, ON_EITHER, false}, stream);
}

CUresult cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void *from, size_t size, CUstream stream) {
  return copy_memory((Copy){to, (uintptr_t)from, size, ON_DEVICE, ON_HOST, false}, stream);
}

CUresult cuMemcpyDtoHAsync_v2(void *to, CUdeviceptr from, size_t size, CUstream stream) {
  return copy_memory((Copy){(uintptr_t)to, from, size, ON_HOST, ON_DEVICE, false}, stream);
}

CUresult cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t size, CUstream stream) {
  return copy_memory((Copy){to, from, size, ON_DEVICE, ON_DEVICE, false}, stream);
}

static CUresult submit_fill(CUdeviceptr to, uint32_t pattern, uint32_t pattern_bytes, size_t count,
                            CUstream stream) {
  if (!resolve_stream(&stream)) {
    return CUDA_ERROR_INVALID_HANDLE;
  }
  if (count == 0) {
    return CUDA_SUCCESS;
  }
  Work work = {WORK_FILL, stream, .size = count * pattern_bytes, pattern, pattern_bytes};
  if (count > SIZE_MAX / pattern_bytes || to % pattern_bytes != 0 ||
      !find_endpoint(&work.to, to, work.size, ON_DEVICE)) {
    return CUDA_ERROR_INVALID_VALUE;
  }
  return submit(work);
}

CUresult cuMemsetD8Async(CUdeviceptr to, unsigned char value, size_t count, CUstream stream) {
  return LOCKED(NEEDS_CONTEXT, submit_fill(to, value, 1, count, stream));
}

CUresult cuMemsetD16Async(CUdeviceptr to, unsigned short value, size_t count, CUstream stream) {
  return LOCKED(NEEDS_CONTEXT, submit_fill(to, value, 2, count, stream));
}

CUresult cuMemsetD32Async(CUdeviceptr to, unsigned value, size_t count, CUstream stream) {
  return LOCKED(NEEDS_CONTEXT, submit_fill(to, value, 4, count, stream));
}

// As on a GPU, the host does not wait for these.
CUresult cuMemsetD8_v2(CUdeviceptr to, unsigned char value, size_t count) {
  return cuMemsetD8Async(to, value, count, NULL);
}

CUresult cuMemsetD16_v2(CUdeviceptr to, unsigned short value, size_t count) {
  return cuMemsetD16Async(to, value, count, NULL);
}

CUresult cuMemsetD32_v2(CUdeviceptr to, unsigned value, size_t count) {
  return cuMemsetD32Async(to, value, count, NULL);
}
