// Keeps a profile of each kernel, over all its launches, and writes them as JSON at exit.
#include "machine/profile.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

// A profile outlives its module, so it has copies of what it needs.
typedef struct {
  char *name, *ptx;
  uint64_t launches, warps;
  uint64_t threads, dynamic_shared_bytes; // The most of any launch.
  Code code;
  Tally *tallies;
} Profile;

static VECTOR(Profile) profiles;

static void *copy_of(const void *bytes, size_t size) {
  return memcpy(allocate_zeroed(size, 1), bytes, size);
}

// Two modules may each have a kernel of one name.
static Profile *profile_of(const Kernel *kernel) {
  const char *name = kernel->entry->name;
  const char *ptx = kernel->entry->module->text;
  for (uint32_t i = 0; i < profiles.count; i++) {
    if (strcmp(profiles.at[i].name, name) == 0 && strcmp(profiles.at[i].ptx, ptx) == 0) {
      return &profiles.at[i];
    }
  }
  Profile profile = {.code = kernel->code};
  profile.name = copy_of(name, strlen(name) + 1);
  profile.ptx = copy_of(ptx, strlen(ptx) + 1);
  profile.code.at = copy_of(kernel->code.at, kernel->code.count * sizeof(Instruction));
  profile.tallies = allocate_zeroed(kernel->code.count, sizeof(Tally));
  APPEND(profiles, profile);
  return &profiles.at[profiles.count - 1];
}

Tally *profile_launch(const Launch *launch) {
  if (!settings.profile_path) {
    return NULL;
  }
  Profile *profile = profile_of(launch->kernel);
  profile->launches++;
  profile->warps += volume(launch->request.grid) * launch->warp_count;
  profile->threads = larger(profile->threads, launch->block_threads);
  profile->dynamic_shared_bytes =
      larger(profile->dynamic_shared_bytes, launch->request.dynamic_shared_bytes);
  return profile->tallies;
}

// Gives `count` if the sector is not among them.
VECTORISED static uint64_t find_sector(const uint64_t *sectors, uint64_t count, uint64_t sector) {
  uint64_t place = count;
  for (uint64_t i = 0; i < count; i++) {
    place = smaller(place, sectors[i] == sector ? i : count);
  }
  return place;
}

// Lists the sectors of an access, each with a bit for every byte that is wanted of it.
static unsigned list_sectors(const Access *access, uint64_t *sectors, uint32_t *wanted) {
  uint32_t element = (uint32_t)low_bits(access_bytes(access->instruction));
  unsigned count = 0;
  for (Lanes rest = access->lanes; rest; rest &= rest - 1) {
    uint64_t address = access->region->start + access->offsets.lane[first_lane(rest)];
    uint64_t sector = address / SECTOR_BYTES;
    bool is_as_before = count > 0 && sectors[count - 1] == sector;
    uint64_t place = is_as_before ? count - 1 : find_sector(sectors, count, sector);
    count += place == count;
    sectors[place] = sector;
    wanted[place] |= element << address % SECTOR_BYTES;
  }
  return count;
}

void profile_access(const Access *access) {
  const Instruction *instruction = access->instruction;
  if (access->region->kind >= REGION_CONSTANT || instruction->opcode == OP_ST ||
      has_flag(instruction, FLAG_NO_RESULT)) {
    return;
  }
  uint64_t sectors[WARP_SIZE] = {0};
  uint32_t wanted[WARP_SIZE] = {0};
  unsigned count = list_sectors(access, sectors, wanted);
  bool may_hit = instruction->opcode == OP_LD && instruction->scope == SCOPE_NONE &&
                 !has_flag(instruction, FLAG_PAST_L1);
  Tally *tally = &access->warp->launch->tallies[pc_of(access->warp, instruction)];
  RecentSectors *recent = &access->warp->recent;
  uint64_t earlier = recent->count;
  for (unsigned i = 0; i < count; i++) {
    uint64_t held = may_hit ? smaller(recent->count, RECENT_SECTORS) : 0;
    uint64_t place = find_sector(recent->sectors, held, sectors[i]);
    if (place == held) {
      place = recent->count++ % RECENT_SECTORS;
      recent->sectors[place] = sectors[i];
      recent->used[place] = 0;
    }
    tally->fetched_bytes += count_lanes(wanted[i] & ~recent->used[place]);
    recent->used[place] |= wanted[i];
  }
  tally->fetches += recent->count > earlier;
  tally->first_fetches += earlier == 0;
}

// Counts the trips and the starts of the innermost loop around an instruction, if there is one.
// Linking has made each loop contiguous, with one backward branch, at its end.
static void print_loop(FILE *file, const Profile *profile, uint32_t pc) {
  for (uint32_t end = pc; end < profile->code.count; end++) {
    const Instruction *branch = &profile->code.at[end];
    if (branch->opcode == OP_BRA && branch->target <= pc) {
      uint64_t trips = profile->tallies[branch->target].issued;
      uint64_t repeats = smaller(profile->tallies[end].enabled, trips - 1);
      fprintf(file, ", \"loop_trips\": %" PRIu64 ", \"loop_starts\": %" PRIu64, trips,
              trips - repeats);
      return;
    }
  }
}

static void print_string(FILE *file, const char *text) {
  fputc('"', file);
  for (; *text; text++) {
    unsigned char byte = (unsigned char)*text;
    bool is_plain = byte >= ' ' && byte <= '~' && byte != '"' && byte != '\\';
    fprintf(file, is_plain ? "%c" : "\\u%04x", byte);
  }
  fputc('"', file);
}

// Linking adds jumps, and parsing makes several instructions of some statements.
static bool may_be_added(const Code *code, uint32_t pc) {
  const Instruction *instruction = &code->at[pc];
  return (instruction->opcode == OP_BRA && !instruction->guard) ||
         (pc > 0 && code->at[pc - 1].line == instruction->line);
}

static void print_instructions(FILE *file, const Profile *profile) {
  const char *gap = "";
  for (uint32_t pc = 0; pc < profile->code.count; pc++) {
    const Instruction *instruction = &profile->code.at[pc];
    const Tally *tally = &profile->tallies[pc];
    if (tally->issued == 0 || (tally->fetched_bytes == 0 && may_be_added(&profile->code, pc))) {
      continue;
    }
    fprintf(file, "%s\n    {\"line\": %" PRIu32 ", \"issued\": %" PRIu64, gap, instruction->line,
            tally->issued);
    if (tally->fetched_bytes > 0) {
      fprintf(file,
              ", \"fetches\": %" PRIu64 ", \"first_fetches\": %" PRIu64
              ", \"fetched_bytes\": %" PRIu64,
              tally->fetches, tally->first_fetches, tally->fetched_bytes);
    }
    print_loop(file, profile, pc);
    fputc('}', file);
    gap = ",";
  }
}

static void print_profiles(FILE *file) {
  fputc('[', file);
  for (uint32_t i = 0; i < profiles.count; i++) {
    const Profile *profile = &profiles.at[i];
    fprintf(file,
            "%s\n  {\"name\": \"%s\", \"launches\": %" PRIu64 ", \"warps\": %" PRIu64
            ", \"threads\": %" PRIu64 ", \"dynamic_shared_bytes\": %" PRIu64 ",\n   \"ptx\": ",
            i > 0 ? "," : "", profile->name, profile->launches, profile->warps, profile->threads,
            profile->dynamic_shared_bytes);
    print_string(file, profile->ptx);
    fputs(",\n   \"instructions\": [", file);
    print_instructions(file, profile);
    fputs("]}", file);
  }
  fputs("\n]\n", file);
}

__attribute__((destructor)) static void write_profiles(void) {
  write_file(settings.profile_path, print_profiles);
}
