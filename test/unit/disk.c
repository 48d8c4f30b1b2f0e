// The disk cache's files: damage, the bound on their size, and writers that run at the same time.
#include "api/jit/disk.h"
#include "test/unit/harness/harness.h"

#include <fcntl.h>
#include <ftw.h>
#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
  CONTENT_BYTES = 1000,
  FILE_BYTES = CONTENT_BYTES + sizeof(Digest),
  MAX_FILES = 8,
};

static char root[] = "/tmp/heddle-disk-XXXXXX";
static Trap trap;
static Arena arena = {.trap = &trap};
static Disk disk;

static void make_root(void) {
  ck_assert_ptr_nonnull(mkdtemp(root));
  disk = (Disk){arena_format(&arena, "%s/made/later", root), (uint64_t)MAX_FILES * FILE_BYTES};
}

static int remove_item(const char *path, const struct stat *status, int kind, struct FTW *place) {
  (void)status, (void)kind, (void)place;
  return remove(path);
}

static void remove_root(void) {
  nftw(root, remove_item, 4, FTW_DEPTH | FTW_PHYS);
  arena_free(&arena);
}

static const char *in_folder(const char *name) {
  return arena_format(&arena, "%s/%s", disk.folder, name);
}

static const char *path_of(uint64_t number) {
  return in_folder(arena_format(&arena, "%032lx.heddle", (unsigned long)number));
}

static Bytes contents_of(uint64_t number) {
  return (Bytes){memset(ARENA_ARRAY(&arena, char, CONTENT_BYTES), (int)number, CONTENT_BYTES),
                 CONTENT_BYTES};
}

static void store(uint64_t number) {
  disk_write(disk, (Digest){.low = number}, contents_of(number));
}

// Whatever is found must be right.
static bool has(uint64_t number) {
  Bytes found = disk_read(disk, &arena, (Digest){.low = number});
  if (found.at && (found.count != CONTENT_BYTES ||
                   memcmp(found.at, contents_of(number).at, found.count) != 0)) {
    abort();
  }
  return found.at != NULL;
}

static size_t count_files(void) {
  glob_t found;
  size_t count = glob(in_folder("*.heddle"), 0, NULL, &found) == 0 ? found.gl_pathc : 0;
  globfree(&found);
  return count;
}

static void overwrite(const char *path, off_t offset, const char *text) {
  int file = open(path, O_WRONLY | O_CREAT, 0644);
  ck_assert_int_eq(pwrite(file, text, strlen(text), offset), (ssize_t)strlen(text));
  close(file);
}

START_TEST(a_damaged_file_is_a_miss_until_it_is_written_again) {
  for (uint64_t number = 1; number <= 6; number++) {
    store(number);
    ck_assert(has(number));
  }
  overwrite(path_of(1), 0, "checksum");
  overwrite(path_of(2), FILE_BYTES / 2, "?");
  overwrite(path_of(3), FILE_BYTES, "more");
  ck_assert_int_eq(truncate(path_of(4), 0), 0);
  ck_assert_int_eq(rename(path_of(6), path_of(5)), 0);
  for (uint64_t number = 1; number <= 6; number++) {
    ck_assert(!has(number));
    store(number);
    ck_assert(has(number));
  }
}

START_TEST(the_files_that_were_used_last_stay) {
  for (uint64_t number = 1; number <= MAX_FILES; number++) {
    store(number);
    const struct timespec long_ago[] = {{.tv_sec = (time_t)number}, {.tv_sec = (time_t)number}};
    ck_assert_int_eq(utimensat(AT_FDCWD, path_of(number), long_ago, 0), 0);
  }
  ck_assert_uint_eq(count_files(), MAX_FILES);
  ck_assert(has(1));
  store(MAX_FILES + 1);
  ck_assert(has(1) && !has(2) && has(MAX_FILES) && has(MAX_FILES + 1));
}

START_TEST(the_bound_holds_when_the_count_is_lost_and_spares_other_files) {
  store(1);
  overwrite(in_folder("notes.txt"), 0, "not heddle's");
  for (uint64_t number = 2; number < 40; number++) {
    if (number % 5 == 0) {
      overwrite(in_folder("usage"), 1, "?");
    }
    store(number);
    ck_assert(has(number));
    ck_assert_uint_le(count_files(), MAX_FILES);
  }
  ck_assert_int_eq(access(in_folder("notes.txt"), F_OK), 0);
}

START_TEST(what_exceeds_the_bound_is_not_kept) {
  disk.most_bytes = FILE_BYTES - 1;
  store(1);
  ck_assert_uint_eq(count_files(), 0);
}

// A limit on the size of files acts as a full disk does, even for root.
START_TEST(a_folder_that_cannot_be_written_is_still_read) {
  store(1);
  struct rlimit limit;
  getrlimit(RLIMIT_FSIZE, &limit);
  signal(SIGXFSZ, SIG_IGN);
  setrlimit(RLIMIT_FSIZE, &(struct rlimit){FILE_BYTES / 2, limit.rlim_max});
  store(1);
  store(2);
  setrlimit(RLIMIT_FSIZE, &limit);
  ck_assert(has(1) && !has(2));
  ck_assert_uint_eq(count_files(), 1);
}

typedef enum {
  WITH_GROUP,
  WITH_ANYONE,
  WITH_ANOTHER_OWNER
} Sharing;

// Only root can give a file away.
static int sharing_count(void) {
  return geteuid() == 0 ? WITH_ANOTHER_OWNER + 1 : WITH_ANOTHER_OWNER;
}

static void share(const char *path, int sharing) {
  if (sharing == WITH_ANOTHER_OWNER) {
    ck_assert_int_eq(chown(path, 1, 1), 0);
  } else {
    ck_assert_int_eq(chmod(path, S_IRWXU | (sharing == WITH_GROUP ? S_IWGRP : S_IWOTH)), 0);
  }
}

START_TEST(a_folder_that_others_can_write_is_not_used) {
  store(1);
  share(disk.folder, _i);
  store(2);
  ck_assert(!has(1) && count_files() == 1);
}

START_TEST(a_file_that_others_can_write_is_replaced) {
  store(1);
  share(path_of(1), _i);
  ck_assert(!has(1));
  store(1);
  ck_assert(has(1));
}

START_TEST(a_count_that_others_can_write_is_not_believed) {
  for (uint64_t number = 1; number <= MAX_FILES; number++) {
    store(number);
  }
  const uint64_t nothing_used[] = {0, UINT64_MAX};
  int usage = open(in_folder("usage"), O_WRONLY);
  ck_assert_int_eq(write(usage, nothing_used, sizeof nothing_used), sizeof nothing_used);
  close(usage);
  share(in_folder("usage"), _i);
  store(MAX_FILES + 1);
  ck_assert(has(MAX_FILES + 1) && count_files() <= MAX_FILES);
}

START_TEST(links_and_pipes_are_replaced_and_not_followed) {
  store(1);
  const char *elsewhere = arena_format(&arena, "%s/elsewhere", root);
  ck_assert_int_eq(rename(path_of(1), elsewhere), 0);
  ck_assert_int_eq(symlink(elsewhere, path_of(1)), 0);
  ck_assert_int_eq(mkfifo(path_of(2), S_IRWXU), 0);
  ck_assert(unlink(in_folder("usage")) == 0 && mkfifo(in_folder("usage"), S_IRWXU) == 0);
  ck_assert(!has(1) && !has(2));
  store(1);
  store(2);
  ck_assert(has(1) && has(2));
}

START_TEST(a_lock_that_is_never_given_up_stops_no_writer) {
  store(1);
  int usage = open(in_folder("usage"), O_RDONLY);
  ck_assert_int_eq(flock(usage, LOCK_EX), 0);
  for (uint64_t number = 2; number < 20; number++) {
    store(number);
    ck_assert(has(number) && count_files() <= MAX_FILES);
  }
  close(usage);
}

enum {
  PROCESSES = 4,
  ROUNDS = 300
};

// A file is replaced all the time, yet never seen half written or missing.
static bool keeps_finding_own_files(uint64_t process) {
  bool has_all = true;
  for (uint64_t round = 0; round < ROUNDS; round++) {
    uint64_t number = (process + round) % 3;
    store(number);
    has_all &= has(number);
  }
  return has_all;
}

static bool fills_folder(uint64_t process) {
  for (uint64_t round = 0; round < ROUNDS; round++) {
    store(process * ROUNDS + round);
    has(round);
  }
  return true;
}

static void run_processes(bool (*work)(uint64_t process)) {
  pid_t children[PROCESSES];
  for (uint64_t i = 0; i < PROCESSES; i++) {
    children[i] = fork();
    if (children[i] == 0) {
      _exit(work(i) ? EXIT_SUCCESS : EXIT_FAILURE);
    }
  }
  for (size_t i = 0; i < PROCESSES; i++) {
    int status = -1;
    ck_assert(waitpid(children[i], &status, 0) > 0 && status == 0);
  }
}

START_TEST(processes_replace_files_atomically) {
  run_processes(keeps_finding_own_files);
  ck_assert_uint_eq(count_files(), 3);
}

START_TEST(processes_keep_to_the_bound_together) {
  run_processes(fills_folder);
  ck_assert(count_files() > 0 && count_files() <= MAX_FILES);
}

void add_tests(TCase *tests) {
  tcase_add_checked_fixture(tests, make_root, remove_root);
  tcase_add_test(tests, a_damaged_file_is_a_miss_until_it_is_written_again);
  tcase_add_test(tests, the_files_that_were_used_last_stay);
  tcase_add_test(tests, the_bound_holds_when_the_count_is_lost_and_spares_other_files);
  tcase_add_test(tests, what_exceeds_the_bound_is_not_kept);
  tcase_add_test(tests, a_folder_that_cannot_be_written_is_still_read);
  tcase_add_loop_test(tests, a_folder_that_others_can_write_is_not_used, 0, sharing_count());
  tcase_add_loop_test(tests, a_file_that_others_can_write_is_replaced, 0, sharing_count());
  tcase_add_loop_test(tests, a_count_that_others_can_write_is_not_believed, 0, sharing_count());
  tcase_add_test(tests, links_and_pipes_are_replaced_and_not_followed);
  tcase_add_test(tests, a_lock_that_is_never_given_up_stops_no_writer);
  tcase_add_test(tests, processes_replace_files_atomically);
  tcase_add_test(tests, processes_keep_to_the_bound_together);
}
