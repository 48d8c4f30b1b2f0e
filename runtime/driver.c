#include "runtime/driver.h"

#include "support/vector.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

// The first to have every function in the table.
#define OLDEST_DRIVER "NVIDIA's driver 450 (CUDA 11.0) or later"

static const struct {
  const char *symbol;
  size_t offset;
} functions[] = {
#define X(name, suffix, ...) {#name suffix, offsetof(Driver, call_##name)},
    DRIVER_FUNCTIONS(X)
#undef X
};

Driver driver_load(Trap *trap, const char *path) {
  // Plain libcuda.so comes only with the toolkit, and may be a stub.
  const char *file = path ? path : "libcuda.so.1";
  void *library = dlopen(file, RTLD_NOW | RTLD_LOCAL);
  if (!library) {
    trap_raise(trap, STATUS_ENVIRONMENT, NOWHERE,
               "cannot load the CUDA driver: %s; heddle needs " OLDEST_DRIVER, dlerror());
  }
  Driver driver = {0};
  for (size_t i = 0; i < COUNT_OF(functions); i++) {
    void *address = dlsym(library, functions[i].symbol);
    if (!address) {
      dlclose(library);
      trap_raise(trap, STATUS_ENVIRONMENT, NOWHERE,
                 "%s is not a CUDA driver, or is too old: it lacks %s; heddle needs " OLDEST_DRIVER,
                 file, functions[i].symbol);
    }
    memcpy((char *)&driver + functions[i].offset, (const void *)&address, sizeof address);
  }
  void *extra = dlsym(library, "ptxsimEventEstimate");
  memcpy((void *)&driver.call_ptxsimEventEstimate, (const void *)&extra, sizeof extra);
  return driver;
}

const char *driver_remedy(DriverResult result) {
  switch (result) {
  case DRIVER_STUB_LIBRARY:
    return "; this libcuda is the toolkit's stub, so take its folder out of the library path";
  case DRIVER_NO_DEVICE:
    return "; heddle needs a GPU that the driver supports and CUDA_VISIBLE_DEVICES does not hide";
  case DRIVER_NO_PTX_COMPILER:
    return "; heddle needs libnvidia-ptxjitcompiler.so.1, which is part of the driver";
  case DRIVER_PTX_DISABLED:
    return "; heddle's kernels are PTX, so unset CUDA_DISABLE_PTX_JIT and CUDA_DISABLE_JIT";
  case DRIVER_MISMATCH:
    return "; libcuda and the kernel's module must be of one release, which after an upgrade "
           "takes a restart";
  default:
    return "";
  }
}

// PTX 7.0 came with CUDA 11.0, and the two have risen together since, except that CUDA 12.6 brought
// no new PTX.
int driver_needed_for(const char *ptx) {
  static const char DIRECTIVE[] = ".version ";
  const char *directive = strstr(ptx, DIRECTIVE);
  if (!directive) {
    return 0;
  }
  char *end = NULL;
  long major = strtol(directive + strlen(DIRECTIVE), &end, 10);
  long minor = *end == '.' ? strtol(end + 1, NULL, 10) : 0;
  minor += major == 8 && minor >= 6;
  return major < 7 ? 0 : (int)(1000 * (major + 4) + 10 * minor);
}
