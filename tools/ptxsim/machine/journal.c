// Keeps what global memory held before a launch wrote to it, so that the launch can be undone.
#include "machine/machine.h"

#include <stdlib.h>
#include <string.h>

// Stands for every page of zeros, which most results are before they are written.
static const uint8_t zeros[HOST_PAGE_BYTES];

static uint64_t page_count(const Region *region) {
  return (region->reach + HOST_PAGE_BYTES - 1) / HOST_PAGE_BYTES;
}

static size_t page_size(const Region *region, uint64_t page) {
  return smaller(HOST_PAGE_BYTES, region->reach - page * HOST_PAGE_BYTES);
}

static void save_page(Journal *journal, Region *region, uint64_t page) {
  const uint8_t *bytes = region->bytes + page * HOST_PAGE_BYTES;
  size_t size = page_size(region, page);
  region->saved_pages[page] = memcmp(bytes, zeros, size) == 0
                                  ? zeros
                                  : memcpy(arena_allocate(&journal->pages, size), bytes, size);
}

void journal_write(Journal *journal, const Access *access) {
  Region *region = access->region;
  if (!region->saved_pages) {
    region->saved_pages = (const uint8_t **)allocate_zeroed(page_count(region), sizeof(uint8_t *));
    APPEND(journal->regions, region);
  }
  for (Lanes rest = access->lanes; rest; rest &= rest - 1) {
    uint64_t page = access->offsets.lane[first_lane(rest)] / HOST_PAGE_BYTES;
    if (!region->saved_pages[page]) {
      save_page(journal, region, page);
    }
  }
}

void journal_close(Journal *journal, bool undoes) {
  for (uint32_t i = 0; i < journal->regions.count; i++) {
    Region *region = journal->regions.at[i];
    for (uint64_t page = 0; undoes && page < page_count(region); page++) {
      if (region->saved_pages[page]) {
        memcpy(region->bytes + page * HOST_PAGE_BYTES, region->saved_pages[page],
               page_size(region, page));
      }
    }
    free((void *)region->saved_pages);
    region->saved_pages = NULL;
  }
  free((void *)journal->regions.at);
  arena_free(&journal->pages);
}
