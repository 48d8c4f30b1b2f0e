// The functions of the runtime that generated code calls.
#include "api/jit/internal.h"

#define SYMBOL(function) {#function, (void (*)(void))(function)}

static const RuntimeSymbol runtime_symbols[] = {
    SYMBOL(heddle_rt_allocate),     SYMBOL(heddle_rt_aim),
    SYMBOL(heddle_rt_retain),       SYMBOL(heddle_rt_release),
    SYMBOL(heddle_rt_is_unique),    SYMBOL(heddle_rt_read),
    SYMBOL(heddle_rt_upload),       SYMBOL(heddle_rt_copy),
    SYMBOL(heddle_rt_launch),       SYMBOL(heddle_rt_counters),
    SYMBOL(heddle_rt_descriptors),  SYMBOL(heddle_rt_multiprocessors),
    SYMBOL(heddle_rt_shared_limit), SYMBOL(heddle_rt_tuning),
    SYMBOL(heddle_rt_reciprocal),   SYMBOL(heddle_rt_fail),
    SYMBOL(heddle_rt_with_stack),   SYMBOL(heddle_rt_heap),
    SYMBOL(heddle_rt_preserve),     SYMBOL(heddle_rt_begin_trial),
    SYMBOL(heddle_rt_overwrite),    SYMBOL(heddle_rt_end_trial),
    SYMBOL(heddle_rt_poll),         SYMBOL(heddle_rt_await_arguments),
};

HostCode *link_with_runtime(Trap *trap, const HostObject *object) {
  return host_code_link(trap, object, runtime_symbols, COUNT_OF(runtime_symbols));
}
