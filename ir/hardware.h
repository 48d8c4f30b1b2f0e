// What every GPU that heddle supports has in common, and the kernel level takes for granted.
#ifndef HEDDLE_IR_HARDWARE_H
#define HEDDLE_IR_HARDWARE_H

enum {
  WARP_SIZE = 32,
  LOG_WARP_SIZE = 5,
  VECTOR_BYTES = 16, // The widest load or store.
  SECTOR_BYTES = 32, // The least that is read from memory.
};

#endif
