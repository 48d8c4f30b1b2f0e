// Whether a histogram's contributions are cheaper through private bins or straight to global
// memory.
#ifndef HEDDLE_KERNELS_HISTOGRAM_ATOMICS_H
#define HEDDLE_KERNELS_HISTOGRAM_ATOMICS_H

#include "kernels/common/private_bins.h"

typedef struct {
  Host elements;
  BinFootprint footprint;
  // How many neighbouring elements go to neighbouring bins. It is 1 unless keys pick whole rows.
  Host row_length;
  bool has_atomics; // Each operator is one instruction.
} Contributions;

Host prefers_private_bins(HostCode *host, Contributions contributions, Host blocks);
// For 32-bit integers, where `sharers` blocks go through all the elements for each slab of bins.
Host prefers_slabs(HostCode *host, Host sharers, Host slabs, Host elements, Host slab_length);

#endif
