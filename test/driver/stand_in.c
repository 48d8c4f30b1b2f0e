// Plays the system's driver on a machine with no GPU: it has the driver's soname and all its
// functions, and each says that there is no device.
#include "runtime/driver.h"

// No function reads its arguments, so one type fits them all.
#define X(name, suffix, ...)                                                                       \
  DriverResult stand_in_##name(void) __asm__(#name suffix);                                        \
  DriverResult stand_in_##name(void) {                                                             \
    return DRIVER_NO_DEVICE;                                                                       \
  }
DRIVER_FUNCTIONS(X)
#undef X
