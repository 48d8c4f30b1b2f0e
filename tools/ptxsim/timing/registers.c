// How many registers a kernel has: from ptxas if that is on the PATH and takes the kernel, and
// otherwise from the most values that are live at once.
#include "timing/model.h"

#include <errno.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
  MAX_REGISTERS = 255,
  MIN_REGISTERS = 16,
  UNSEEN_REGISTERS = 10,  // What ptxas takes beyond the live values.
  SQUEEZED_REGISTERS = 8, // How many it can do without before it spills.
  SPILLS_EACH = 4,        // Accesses, for each register that it lacks.
};

// The other entries are left out, since ptxas would take long to read them.
static void write_module(FILE *file, const Function *entry) {
  const Module *module = entry->module;
  size_t written = 0;
  for (uint32_t i = 0; i < module->entries.count; i++) {
    const Function *other = module->entries.at[i];
    if (other != entry) {
      fwrite(module->text + written, 1, other->text.start - written, file);
      written = other->text.start + other->text.size;
    }
  }
  fputs(module->text + written, file);
  fflush(file);
}

// Writes what ptxas says of the module in `input` to `log`. If it cannot run, that is nothing.
static void run_ptxas(FILE *input, FILE *log) {
  char *arguments[] = {"ptxas", "--verbose", "-arch=sm_90a", "-o", "/dev/null", "/dev/stdin", NULL};
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, fileno(input), STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, fileno(log), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, fileno(log), STDERR_FILENO);
  pid_t child = 0;
  if (posix_spawnp(&child, arguments[0], &actions, NULL, arguments, environ) == 0) {
    TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
  }
  posix_spawn_file_actions_destroy(&actions);
}

// The number that comes before these words, or 0.
static uint32_t number_before(const char *line, const char *words) {
  const char *at = strstr(line, words);
  while (at && at > line && at[-1] != ' ') {
    at--;
  }
  return at ? (uint32_t)strtoul(at, NULL, 10) : 0;
}

static Allocation read_log(FILE *log) {
  Allocation allocation = {0};
  char *line = NULL;
  size_t capacity = 0;
  bool is_at_start = fseek(log, 0, SEEK_SET) == 0;
  while (is_at_start && getline(&line, &capacity, log) > 0) {
    allocation.registers += strstr(line, ": Used ") ? number_before(line, " registers") : 0;
    allocation.spill_bytes += number_before(line, " bytes spill stores");
    allocation.spill_bytes += number_before(line, " bytes spill loads");
  }
  free(line);
  allocation.is_exact = allocation.registers > 0;
  return allocation;
}

static Allocation ask_ptxas(const Function *entry) {
  Allocation allocation = {0};
  FILE *input = fdopen(memfd_create("module", MFD_CLOEXEC), "w");
  FILE *log = fdopen(memfd_create("log", MFD_CLOEXEC), "r");
  if (input && log) {
    write_module(input, entry);
    run_ptxas(input, log);
    allocation = read_log(log);
  }
  if (input) {
    fclose(input);
  }
  if (log) {
    fclose(log);
  }
  return allocation;
}

static Allocation estimate_allocation(const Kernel *kernel) {
  const Function *entry = kernel->entry;
  uint64_t threads =
      larger(entry->max_threads, volume(entry->exact_threads)) * larger(entry->min_blocks, 1);
  uint64_t most = entry->max_registers != 0 ? entry->max_registers : MAX_REGISTERS;
  most = threads != 0 ? smaller(most, MULTIPROCESSOR_REGISTERS / threads / 8 * 8) : most;
  // About a quarter of them are the same in all lanes, or cheap to compute again.
  uint64_t wanted = larger(kernel->live_words * 3 / 4 + UNSEEN_REGISTERS, MIN_REGISTERS);
  uint64_t lacking = wanted - smaller(wanted, most + SQUEEZED_REGISTERS);
  return (Allocation){.registers = (uint32_t)smaller(wanted, larger(most, MIN_REGISTERS)),
                      .spill_bytes = (uint32_t)(lacking * SPILLS_EACH * sizeof(uint32_t))};
}

const Allocation *register_allocation(Kernel *kernel) {
  if (kernel->allocation.registers == 0) {
    Allocation exact = ask_ptxas(kernel->entry);
    kernel->allocation = exact.is_exact ? exact : estimate_allocation(kernel);
  }
  return &kernel->allocation;
}
