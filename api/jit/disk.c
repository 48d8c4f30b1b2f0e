// A file holds a digest of its name and contents, and then the contents. It is written under
// another name and renamed, so readers take no lock. Writers lock the file `usage`, which counts
// the folder's bytes so that the folder is listed only when it is full. Only that count depends on
// the lock, so a writer who finds it held for long replaces the file.
#include "api/jit/disk.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

static const char USAGE[] = "usage";
static const char SUFFIX[] = ".heddle";

enum {
  NAME_DIGITS = 32,
  LOCK_ATTEMPTS = 100,
  NANOSECONDS_BETWEEN_ATTEMPTS = 1000 * 1000,
  FILE_FLAGS = O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK
};

typedef struct {
  char text[NAME_DIGITS + sizeof SUFFIX];
} FileName;

static FileName file_name(Digest name) {
  FileName file;
  snprintf(file.text, sizeof file.text, "%016" PRIx64 "%016" PRIx64 "%s", name.high, name.low,
           SUFFIX);
  return file;
}

static bool is_file_name(const char *text) {
  return strspn(text, "0123456789abcdef") == NAME_DIGITS && strcmp(text + NAME_DIGITS, SUFFIX) == 0;
}

// The XDG specification has relative paths ignored.
static const char *users_folder(Arena *arena) {
  const char *caches = secure_getenv("XDG_CACHE_HOME");
  if (caches && caches[0] == '/') {
    return arena_format(arena, "%s/heddle", caches);
  }
  const char *home = secure_getenv("HOME");
  return home && home[0] == '/' ? arena_format(arena, "%s/.cache/heddle", home) : NULL;
}

Disk disk_new(Arena *arena, CodePolicy policy) {
  if (!policy.uses_disk) {
    return (Disk){0};
  }
  const char *folder =
      policy.folder ? arena_format(arena, "%s", policy.folder) : users_folder(arena);
  return (Disk){folder, policy.folder_bytes};
}

// The files hold native code, so nothing is used that anyone but the caller and root could have
// written. An access control list that lets others write shows as the group's permission.
static bool is_trusted(int descriptor, mode_t kind) {
  struct stat status;
  return fstat(descriptor, &status) == 0 && (status.st_mode & S_IFMT) == kind &&
         (status.st_uid == geteuid() || status.st_uid == 0) &&
         (status.st_mode & (S_IWGRP | S_IWOTH)) == 0;
}

// What was opened is checked, and not its name, which may since have been given to another file.
// Returns the descriptor, or closes it and returns -1.
static int keep_if_trusted(int descriptor, mode_t kind) {
  if (descriptor >= 0 && !is_trusted(descriptor, kind)) {
    close(descriptor);
    return -1;
  }
  return descriptor;
}

static int open_folder(Disk disk) {
  int folder = disk.folder ? open(disk.folder, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
  return keep_if_trusted(folder, S_IFDIR);
}

static int open_file(int folder, const char *name, int flags, mode_t permissions) {
  return keep_if_trusted(openat(folder, name, flags | FILE_FLAGS, permissions), S_IFREG);
}

static void make_folder(const char *folder) {
  char path[PATH_MAX];
  if (snprintf(path, sizeof path, "%s/", folder) >= (int)sizeof path) {
    return;
  }
  for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
    *slash = '\0';
    mkdir(path, S_IRWXU);
    *slash = '/';
  }
}

typedef struct {
  Arena *arena;
  int file;
  Digest name;
  Bytes contents;
} Reading;

static void read_contents(void *data) {
  Reading *reading = data;
  struct stat status;
  Digest checksum;
  if (fstat(reading->file, &status) != 0 ||
      read(reading->file, &checksum, sizeof checksum) != (ssize_t)sizeof checksum) {
    return;
  }
  size_t count = (size_t)status.st_size - sizeof checksum;
  char *contents = ARENA_ARRAY(reading->arena, char, count + 1);
  if (read(reading->file, contents, count) == (ssize_t)count &&
      digest_equal(checksum, digest_bytes(reading->name, (Bytes){contents, count}))) {
    reading->contents = (Bytes){contents, count};
    futimens(reading->file, NULL);
  }
}

Bytes disk_read(Disk disk, Arena *arena, Digest name) {
  int folder = open_folder(disk);
  if (folder < 0) {
    return (Bytes){0};
  }
  int file = open_file(folder, file_name(name).text, O_RDONLY, 0);
  close(folder);
  Reading reading = {.arena = arena, .file = file, .name = name};
  if (file >= 0) {
    // A file that is too large for memory is a miss like any other.
    trap_run(arena->trap, read_contents, &reading);
    close(file);
  }
  return reading.contents;
}

typedef struct {
  FileName name;
  struct timespec used;
  uint64_t bytes;
} Resident;

typedef struct {
  Arena arena;
  int folder;
  DIR *listing;
  uint64_t bytes;
  VECTOR(Resident) residents;
} Inventory;

static void list_residents(void *data) {
  Inventory *inventory = data;
  for (const struct dirent *item; (item = readdir(inventory->listing));) {
    struct stat status;
    if (is_file_name(item->d_name) &&
        fstatat(inventory->folder, item->d_name, &status, AT_SYMLINK_NOFOLLOW) == 0) {
      Resident resident = {.used = status.st_mtim, .bytes = (uint64_t)status.st_size};
      memcpy(resident.name.text, item->d_name, sizeof resident.name.text);
      VECTOR_PUSH(&inventory->arena, &inventory->residents, resident);
      inventory->bytes += resident.bytes;
    }
  }
}

static int compare_use(const void *first_resident, const void *second_resident) {
  struct timespec first = ((const Resident *)first_resident)->used;
  struct timespec second = ((const Resident *)second_resident)->used;
  if (first.tv_sec != second.tv_sec) {
    return first.tv_sec < second.tv_sec ? -1 : 1;
  }
  return (first.tv_nsec > second.tv_nsec) - (first.tv_nsec < second.tv_nsec);
}

static void remove_oldest(Inventory *inventory, uint64_t wanted) {
  Resident *residents = inventory->residents.at;
  size_t count = inventory->residents.count;
  if (count > 0) {
    qsort(residents, count, sizeof *residents, compare_use);
  }
  for (size_t i = 0; i < count && inventory->bytes > wanted; i++) {
    if (unlinkat(inventory->folder, residents[i].name.text, 0) == 0) {
      inventory->bytes -= residents[i].bytes;
    }
  }
}

// Removes files until at most `wanted` bytes are left, and returns how many are, or UINT64_MAX.
static uint64_t trim(int folder, uint64_t wanted) {
  int own = openat(folder, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  if (own < 0) {
    return UINT64_MAX;
  }
  Trap trap = {0};
  Inventory inventory = {.arena.trap = &trap, .folder = folder, .listing = fdopendir(own)};
  if (!inventory.listing) {
    close(own);
    return UINT64_MAX;
  }
  bool is_listed = trap_run(&trap, list_residents, &inventory) == STATUS_OK;
  closedir(inventory.listing);
  remove_oldest(&inventory, wanted);
  arena_free(&inventory.arena);
  return is_listed ? inventory.bytes : UINT64_MAX;
}

// Adds to the count of the folder's bytes, and makes room if it must. The count is kept beside its
// complement, which shows damage. It may be too high, as after a file has been replaced, until the
// next listing.
static bool reserve_bytes(Disk disk, int folder, int usage, uint64_t bytes) {
  if (bytes > disk.most_bytes) {
    return false;
  }
  uint64_t room = disk.most_bytes - bytes;
  uint64_t used[2] = {0};
  if (pread(usage, used, sizeof used, 0) != (ssize_t)sizeof used || used[0] != ~used[1]) {
    used[0] = trim(folder, room);
  } else if (used[0] > room) {
    // Freeing a quarter makes listings rare.
    used[0] = trim(folder, room - room / 4);
  }
  if (used[0] > room) {
    return false;
  }
  used[0] += bytes;
  used[1] = ~used[0];
  return pwrite(usage, used, sizeof used, 0) == (ssize_t)sizeof used;
}

// It looks like any other file's name, so what a killed writer leaves is removed in its turn.
static FileName temporary_name(Digest name) {
  struct timespec now = {0};
  clock_gettime(CLOCK_REALTIME, &now);
  return file_name(digest_bytes(name, (Bytes){&now, sizeof now}));
}

// Nothing is flushed: after a power cut, the checksum finds what is missing.
static void write_file(int folder, Digest name, Bytes contents) {
  FileName incoming = temporary_name(name);
  int file = openat(folder, incoming.text, O_WRONLY | O_CREAT | O_EXCL | FILE_FLAGS, 0644);
  if (file < 0) {
    return;
  }
  Digest checksum = digest_bytes(name, contents);
  bool is_whole = write(file, &checksum, sizeof checksum) == (ssize_t)sizeof checksum &&
                  write(file, contents.at, contents.count) == (ssize_t)contents.count;
  is_whole = close(file) == 0 && is_whole;
  if (!is_whole || renameat(folder, incoming.text, folder, file_name(name).text) != 0) {
    unlinkat(folder, incoming.text, 0);
  }
}

// Returns the locked file, or -1. Whoever can read a file can lock it, so only its owner may.
static int lock_usage(int folder) {
  int usage = open_file(folder, USAGE, O_RDWR | O_CREAT, S_IRUSR | S_IWUSR);
  if (usage < 0) {
    return -1;
  }
  for (int attempt = 0; attempt < LOCK_ATTEMPTS; attempt++) {
    if (flock(usage, LOCK_EX | LOCK_NB) == 0) {
      return usage;
    }
    if (errno != EWOULDBLOCK) {
      break;
    }
    nanosleep(&(struct timespec){.tv_nsec = NANOSECONDS_BETWEEN_ATTEMPTS}, NULL);
  }
  close(usage);
  return -1;
}

void disk_write(Disk disk, Digest name, Bytes contents) {
  if (disk.folder && access(disk.folder, F_OK) != 0) {
    make_folder(disk.folder);
  }
  int folder = open_folder(disk);
  if (folder < 0) {
    return;
  }
  int usage = lock_usage(folder);
  if (usage < 0 && unlinkat(folder, USAGE, 0) == 0) {
    usage = lock_usage(folder);
  }
  if (usage >= 0) {
    if (reserve_bytes(disk, folder, usage, sizeof(Digest) + contents.count)) {
      write_file(folder, name, contents);
    }
    // Closing would not unlock it if another thread has forked meanwhile.
    flock(usage, LOCK_UN);
    close(usage);
  }
  close(folder);
}

void disk_remove(Disk disk, Digest name) {
  int folder = open_folder(disk);
  if (folder >= 0) {
    unlinkat(folder, file_name(name).text, 0);
    close(folder);
  }
}
