// What every GPU that heddle supports has in common, and the kernel level takes for granted.
#ifndef HEDDLE_IR_HARDWARE_H
#define HEDDLE_IR_HARDWARE_H

enum {
  WARP_SIZE = 32,
  LOG_WARP_SIZE = 5,
  VECTOR_BYTES = 16, // The widest load or store.
  SECTOR_BYTES = 32, // The least that is read from memory.
};

// An H100's, which stand in where there is no device to ask.
enum {
  NOMINAL_MULTIPROCESSORS = 132,
  NOMINAL_SHARED_LIMIT = 227 << 10,
};

#endif
