#include "tools/heddle/files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
  READ_BYTES = 64 * 1024
};

// Returns false, with errno set, if a read fails.
static bool read_all(Arena *arena, int descriptor, SourceFile *source) {
  struct stat status;
  bool has_size = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
  size_t capacity = (has_size ? (size_t)status.st_size : 0) + READ_BYTES;
  char *bytes = ARENA_ARRAY(arena, char, capacity);
  for (;;) {
    bytes = vector_reserve(arena, bytes, source->length, &capacity, READ_BYTES, 1);
    ssize_t count = read(descriptor, bytes + source->length, capacity - source->length - 1);
    if (count > 0) {
      source->length += (size_t)count;
    } else if (count == 0 || errno != EINTR) {
      source->bytes = bytes;
      return count == 0;
    }
  }
}

SourceFile read_source(Arena *arena, const char *path) {
  bool is_stdin = strcmp(path, "-") == 0;
  SourceFile source = {.name = is_stdin ? "<stdin>" : path};
  int descriptor = is_stdin ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC);
  bool is_read = descriptor >= 0 && read_all(arena, descriptor, &source);
  int error = errno;
  if (!is_stdin && descriptor >= 0) {
    close(descriptor);
  }
  if (!is_read) {
    trap_raise(arena->trap, STATUS_REJECTED, NOWHERE, "cannot read '%s': %s", source.name,
               strerror(error));
  }
  return source;
}

bool has_suffix(const char *path, const char *suffix) {
  size_t length = strlen(path);
  size_t suffix_length = strlen(suffix);
  return length >= suffix_length && strcasecmp(path + length - suffix_length, suffix) == 0;
}

bool is_same_file(const char *first, const char *second) {
  struct stat one;
  struct stat other;
  return stat(first, &one) == 0 && stat(second, &other) == 0 && S_ISREG(one.st_mode) &&
         one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

static _Noreturn void fail_to_write(Trap *trap, const char *path) {
  trap_raise(trap, STATUS_ENVIRONMENT, NOWHERE, "cannot write '%s': %s", path, strerror(errno));
}

// A handler takes no argument, so this is how it finds what to remove.
static const Outputs *unfinished;

static void remove_unfinished(int number) {
  for (size_t i = 0; unfinished && i < unfinished->count; i++) {
    if (unfinished->at[i].temporary) {
      unlink(unfinished->at[i].temporary);
    }
  }
  signal(number, SIG_DFL);
  raise(number);
}

// Has the signals that end the process remove unfinished files first. One that is ignored, as under
// nohup, stays so.
static void clean_up_on_signals(const Outputs *outputs) {
  static const int SIGNALS[] = {SIGHUP, SIGINT, SIGPIPE, SIGTERM, SIGXFSZ};
  unfinished = outputs;
  for (size_t i = 0; i < COUNT_OF(SIGNALS); i++) {
    if (signal(SIGNALS[i], remove_unfinished) == SIG_IGN) {
      signal(SIGNALS[i], SIG_IGN);
    }
  }
}

static const char *temporary_name(Arena *arena, const char *path, size_t number) {
  return arena_format(arena, "%s.%d-%zu.tmp", path, getpid(), number);
}

// Whether the path leads to one of the outputs. The file itself may not exist yet, so this looks
// for its temporary, which is found however the folder is spelt.
static bool is_being_written(Arena *arena, const Outputs *outputs, const char *path) {
  for (size_t i = 0; i < outputs->count; i++) {
    const char *temporary = outputs->at[i].temporary;
    if (temporary && is_same_file(temporary, temporary_name(arena, path, i))) {
      return true;
    }
  }
  return false;
}

FILE *output_open(Arena *arena, Outputs *outputs, const char *path) {
  if (strcmp(path, "-") == 0) {
    return stdout;
  }
  // Renaming over a device, a pipe or a link would replace it.
  struct stat status;
  bool exists = stat(path, &status) == 0;
  char resolved[PATH_MAX];
  Output output = {.path = path};
  if (!exists || (S_ISREG(status.st_mode) && realpath(path, resolved))) {
    output.path = exists ? arena_format(arena, "%s", resolved) : path;
    if (is_being_written(arena, outputs, output.path)) {
      trap_raise(arena->trap, STATUS_REJECTED, NOWHERE, "two outputs would both be '%s'", path);
    }
    output.temporary = temporary_name(arena, output.path, outputs->count);
    clean_up_on_signals(outputs);
  }
  // It is listed before it exists, so that no signal can leave it behind.
  VECTOR_PUSH(arena, outputs, output);
  FILE *stream = output.temporary ? fopen(output.temporary, "wbx") : fopen(path, "wb");
  if (!stream) {
    fail_to_write(arena->trap, path);
  }
  if (exists && output.temporary) {
    fchmod(fileno(stream), status.st_mode & ACCESSPERMS);
  }
  outputs->at[outputs->count - 1].stream = stream;
  return stream;
}

void outputs_commit(Trap *trap, Outputs *outputs) {
  if (fflush(stdout) != 0 || ferror(stdout)) {
    fail_to_write(trap, "<stdout>");
  }
  for (size_t i = 0; i < outputs->count; i++) {
    Output *output = &outputs->at[i];
    bool has_failed = ferror(output->stream) != 0;
    has_failed |= fclose(output->stream) != 0;
    output->stream = NULL;
    if (has_failed) {
      fail_to_write(trap, output->path);
    }
  }
  for (size_t i = 0; i < outputs->count; i++) {
    Output *output = &outputs->at[i];
    if (output->temporary && rename(output->temporary, output->path) != 0) {
      fail_to_write(trap, output->path);
    }
  }
  outputs->count = 0;
}

void outputs_discard(Outputs *outputs) {
  for (size_t i = 0; i < outputs->count; i++) {
    if (outputs->at[i].stream) {
      fclose(outputs->at[i].stream);
    }
    if (outputs->at[i].temporary) {
      unlink(outputs->at[i].temporary);
    }
  }
  unfinished = NULL;
  outputs->count = 0;
}
