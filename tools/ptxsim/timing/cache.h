// The tags of a set-associative cache whose lines have four sectors. It holds no data.
#ifndef PTXSIM_TIMING_CACHE_H
#define PTXSIM_TIMING_CACHE_H

#include "base.h"

typedef double Cycles;

enum {
  CACHE_WAYS = 8
};

typedef struct {
  uint64_t number : 46; // Its address over the size of a line, or 0 if it is empty.
  uint64_t valid : 4;   // A bit for each sector.
  uint64_t dirty : 4;
  uint64_t written : 8; // Bytes, in the sectors that are dirty and not yet valid.
  uint64_t halves : 2;  // A bit for each half of the device that has read it.
  Cycles ready;         // When its latest sector arrives.
} CacheLine;

typedef struct {
  CacheLine *lines;
  uint32_t sets; // An odd number, which spreads the strides that are powers of two.
} Cache;

static inline uint32_t cache_sets_for(uint64_t lines) {
  return (uint32_t)(lines / CACHE_WAYS - 1) | 1;
}

static inline CacheLine *cache_set(const Cache *cache, uint64_t number) {
  return &cache->lines[number % cache->sets * CACHE_WAYS];
}

// Makes a line the most recently used of its set. If it was absent, it takes the place of the least
// recently used, which goes to `evicted`.
static inline CacheLine *cache_touch(const Cache *cache, uint64_t number, CacheLine *evicted) {
  CacheLine *set = cache_set(cache, number);
  CacheLine moving = {.number = number};
  for (unsigned way = 0; way < CACHE_WAYS; way++) {
    CacheLine displaced = set[way];
    set[way] = moving;
    if (displaced.number == number) {
      set[0] = displaced;
      *evicted = (CacheLine){0};
      return set;
    }
    moving = displaced;
  }
  *evicted = moving;
  return set;
}

#endif
