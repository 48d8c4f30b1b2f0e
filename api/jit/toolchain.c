#include "api/jit/toolchain.h"

#include <link.h>
#include <string.h>
#include <sys/stat.h>

static const char NOTE_OWNER[] = "GNU";

static bool holds_this_code(const struct dl_phdr_info *object) {
  uintptr_t address = (uintptr_t)NOTE_OWNER - object->dlpi_addr;
  for (size_t i = 0; i < object->dlpi_phnum; i++) {
    const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
    if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_memsz) {
      return true;
    }
  }
  return false;
}

static size_t round_up(size_t bytes, size_t alignment) {
  return (bytes + alignment - 1) / alignment * alignment;
}

static void find_in_notes(const char *notes, const ElfW(Phdr) * segment, Bytes *build_id) {
  size_t alignment = segment->p_align == 8 ? 8 : 4;
  for (size_t at = 0; at + sizeof(ElfW(Nhdr)) <= segment->p_memsz;) {
    ElfW(Nhdr) note;
    memcpy(&note, notes + at, sizeof note);
    size_t contents = round_up(at + sizeof note + note.n_namesz, alignment);
    if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == sizeof NOTE_OWNER &&
        memcmp(notes + at + sizeof note, NOTE_OWNER, sizeof NOTE_OWNER) == 0) {
      *build_id = (Bytes){notes + contents, note.n_descsz};
    }
    at = round_up(contents + note.n_descsz, alignment);
  }
}

// The ID in memory is that of the running code, even if its file has since been replaced.
static int find_build_id(struct dl_phdr_info *object, size_t size, void *build_id) {
  (void)size;
  if (!holds_this_code(object)) {
    return 0;
  }
  for (size_t i = 0; i < object->dlpi_phnum; i++) {
    const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
    if (segment->p_type == PT_NOTE) {
      find_in_notes((const char *)(object->dlpi_addr + segment->p_vaddr), segment, build_id);
    }
  }
  return 1;
}

// The library has megabytes, and most programs never read it. So this covers its path, size and
// times, which any write changes, and not its contents.
static Digest digest_math_library(Digest digest, const char *path) {
  struct stat status;
  if (!path || stat(path, &status) != 0) {
    return digest_string(digest, "");
  }
  const int64_t facts[] = {status.st_size, status.st_mtim.tv_sec, status.st_mtim.tv_nsec,
                           status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
  return digest_bytes(digest_string(digest, path), (Bytes){facts, sizeof facts});
}

bool toolchain_digest(Arena *scratch, const Settings *settings, Target target, Digest *digest) {
  Bytes build_id = {0};
  dl_iterate_phdr(find_build_id, &build_id);
  *digest = digest_bytes((Digest){0}, build_id);
  *digest = digest_string(*digest, backend_version(scratch));
  *digest = digest_string(*digest, settings_describe(scratch, settings));
  *digest = digest_number(*digest, target.architecture);
  *digest = digest_math_library(*digest, target.math_library);
  return build_id.count > 0;
}
