// Describes a fault, and abandons the launch.
#include "machine/machine.h"

#include <stdarg.h>
#include <stdio.h>

Place describe_place(const Launch *launch, uint32_t pc, uint64_t block, uint32_t thread) {
  Dimensions block_index = coordinates(block, launch->request.grid);
  Dimensions thread_index = coordinates(thread, launch->request.threads);
  Place place;
  snprintf(place.text, sizeof place.text,
           "kernel %.400s, PTX line %u, block (%u,%u,%u), thread (%u,%u,%u)",
           launch->kernel->entry->name, launch->kernel->code.at[pc].line, block_index.x,
           block_index.y, block_index.z, thread_index.x, thread_index.y, thread_index.z);
  return place;
}

void fault(const Warp *warp, const Instruction *instruction, unsigned lane, CUresult result,
           const char *format, ...) {
  char message[1024];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  Launch *launch = warp->launch;
  Place place = describe_place(launch, pc_of(warp, instruction), warp->block->serial,
                               warp->index * WARP_SIZE + lane);
  snprintf(launch->fault, sizeof launch->fault, "%s: %s", place.text, message);
  launch->result = result;
  longjmp(launch->on_fault, 1);
}
