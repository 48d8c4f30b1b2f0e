// Finds the sectors that a warp's access touches, and the passes that shared memory needs for it.
#include "machine/profile.h"

#include <string.h>

enum {
  BANKS = 32,
  WORD_BYTES = 4,
  SECTOR_WORDS = SECTOR_BYTES / WORD_BYTES,
  TAGS_PER_PASS = 4, // The L1 looks up this many lines at once.
};

static unsigned words_per_lane(const Access *access) {
  return (unsigned)larger(access_bytes(access->instruction) / WORD_BYTES, 1);
}

// The words that lanes start at, in each bank. Accesses are aligned to their size, so two of one
// size are the same or share no word, and their first words tell how they conflict.
typedef struct {
  uint8_t distinct[BANKS];
} BankUse;

// This is quick, but fails if the lanes are out of order, since equal words are then apart.
static bool count_ordered_words(const Access *access, BankUse *use) {
  bool is_ordered = true;
  int64_t previous = -1;
  for (Lanes rest = access->lanes; rest; rest &= rest - 1) {
    int64_t word = (int64_t)(access->offsets.lane[first_lane(rest)] / WORD_BYTES);
    use->distinct[(uint64_t)word % BANKS] += word != previous;
    is_ordered &= word >= previous;
    previous = word;
  }
  return is_ordered;
}

static void count_any_words(const Access *access, BankUse *use, Traffic *traffic) {
  struct {
    uint32_t word, lanes;
  } wanted[BANKS][WARP_SIZE];
  uint8_t lanes_at[BANKS] = {0};
  *use = (BankUse){0};
  for (Lanes rest = access->lanes; rest; rest &= rest - 1) {
    uint32_t word = (uint32_t)(access->offsets.lane[first_lane(rest)] / WORD_BYTES);
    unsigned bank = word % BANKS;
    // With the word put last, the search needs no other end.
    wanted[bank][use->distinct[bank]].word = word;
    wanted[bank][use->distinct[bank]].lanes = 0;
    unsigned place = 0;
    while (wanted[bank][place].word != word) {
      place++;
    }
    use->distinct[bank] += place == use->distinct[bank];
    if (++wanted[bank][place].lanes > traffic->most_on_one_word) {
      traffic->most_on_one_word++;
      traffic->busiest_word = word;
    }
    traffic->serial_passes = (unsigned)larger(traffic->serial_passes, ++lanes_at[bank]);
  }
}

// Returns how many of the passes are beyond the fewest possible.
static unsigned find_passes(const Access *access, Traffic *traffic) {
  BankUse use = {0};
  if (access->instruction->opcode == OP_ATOM || !count_ordered_words(access, &use)) {
    count_any_words(access, &use, traffic);
  }
  uint8_t words = 0;
  uint8_t passes = 0;
  for (unsigned bank = 0; bank < BANKS; bank++) {
    words += use.distinct[bank];
    passes = use.distinct[bank] > passes ? use.distinct[bank] : passes;
  }
  traffic->passes = passes;
  return passes - (words * words_per_lane(access) + BANKS - 1) / BANKS;
}

// Lanes mostly go through memory in increasing order, and then nothing needs to be searched.
static LineUse *use_of(Traffic *traffic, uint64_t number, uint64_t *highest) {
  for (unsigned i = traffic->line_count; number <= *highest && i-- > 0;) {
    if (traffic->lines[i].number == number) {
      return &traffic->lines[i];
    }
  }
  *highest = larger(*highest, number);
  traffic->lines[traffic->line_count] = (LineUse){.number = number};
  return &traffic->lines[traffic->line_count++];
}

static void add_bytes(LineUse *use, uint64_t address, unsigned bytes) {
  use->sectors |= (uint8_t)(1U << address % LINE_BYTES / SECTOR_BYTES);
  use->bytes = (uint16_t)(use->bytes + bytes);
}

// The hardware interleaves local memory: one word of each lane, then the next word of each.
static void find_local_lines(const Access *access, Traffic *traffic) {
  uint64_t highest = 0;
  unsigned bytes = (unsigned)smaller(access_bytes(access->instruction), WORD_BYTES);
  for (unsigned word = 0; word < words_per_lane(access); word++) {
    for (Lanes rest = access->lanes; rest; rest &= rest - 1) {
      unsigned lane = first_lane(rest);
      uint64_t row =
          access->warp->first_local_line + access->offsets.lane[lane] / WORD_BYTES + word;
      add_bytes(use_of(traffic, row, &highest), (uint64_t)lane * WORD_BYTES, bytes);
    }
  }
  traffic->passes = traffic->line_count;
}

VECTORISED static bool is_contiguous(const Access *access) {
  uint64_t bytes = access_bytes(access->instruction);
  uint64_t differences = 0;
  for (uint64_t lane = 0; lane < WARP_SIZE; lane++) {
    differences |= access->offsets.lane[lane] ^ (access->offsets.lane[0] + lane * bytes);
  }
  return differences == 0 && access->lanes == ALL_LANES;
}

LineUse use_between(uint64_t number, uint64_t start, uint64_t end) {
  uint64_t first = larger(start, number * LINE_BYTES) - number * LINE_BYTES;
  uint64_t last = smaller(end - number * LINE_BYTES, LINE_BYTES) - 1;
  uint64_t sectors = low_bits(last / SECTOR_BYTES + 1) & ~low_bits(first / SECTOR_BYTES);
  return (LineUse){number, .sectors = (uint8_t)sectors, .bytes = (uint16_t)(last - first + 1)};
}

static void find_global_lines(const Access *access, Traffic *traffic) {
  unsigned bytes = access_bytes(access->instruction);
  if (is_contiguous(access)) {
    uint64_t start = access->region->start + access->offsets.lane[0];
    uint64_t end = start + (uint64_t)WARP_SIZE * bytes;
    for (uint64_t number = start / LINE_BYTES; number * LINE_BYTES < end; number++) {
      traffic->lines[traffic->line_count++] = use_between(number, start, end);
    }
    return;
  }
  uint64_t highest = 0;
  LineUse *use = NULL;
  for (Lanes rest = access->lanes; rest; rest &= rest - 1) {
    uint64_t address = access->region->start + access->offsets.lane[first_lane(rest)];
    if (!use || use->number != address / LINE_BYTES) {
      use = use_of(traffic, address / LINE_BYTES, &highest);
    }
    add_bytes(use, address, bytes);
  }
}

// The L2 updates a sector at once, but lanes that share an address take turns.
static void find_atomic_passes(const Access *access, Traffic *traffic) {
  uint8_t lanes_at[WARP_SIZE][LINE_BYTES / WORD_BYTES];
  memset(lanes_at, 0, traffic->line_count * sizeof lanes_at[0]);
  uint8_t sector_passes[WARP_SIZE][LINE_BYTES / SECTOR_BYTES] = {0};
  uint64_t highest = UINT64_MAX;
  for (Lanes rest = access->lanes; rest; rest &= rest - 1) {
    uint64_t address = access->region->start + access->offsets.lane[first_lane(rest)];
    LineUse *use = use_of(traffic, address / LINE_BYTES, &highest);
    unsigned word = address % LINE_BYTES / WORD_BYTES;
    uint8_t *passes = &sector_passes[use - traffic->lines][word / SECTOR_WORDS];
    if (++lanes_at[use - traffic->lines][word] > *passes) {
      ++*passes;
      use->passes++;
    }
  }
}

// The L1 has the banks of shared memory, which lanes in neighbouring lines do not fight over.
static void find_l1_passes(const Access *access, Traffic *traffic) {
  if (traffic->line_count > words_per_lane(access) + 1) {
    find_passes(access, traffic);
    traffic->passes = (unsigned)larger(traffic->passes, traffic->line_count / TAGS_PER_PASS);
  } else {
    traffic->passes = traffic->line_count;
  }
  if (access->instruction->opcode == OP_ATOM) {
    find_atomic_passes(access, traffic);
  }
}

void count_access(const Access *access, Traffic *traffic) {
  const Instruction *instruction = access->instruction;
  Counters *counters = &access->warp->launch->counters;
  RegionKind kind = access->region->kind;
  traffic->passes = 1;
  traffic->serial_passes = traffic->most_on_one_word = traffic->line_count = 0;
  if (kind == REGION_SHARED) {
    counters->bank_conflicts += find_passes(access, traffic);
    // However few words the lanes want, a pass fills only two registers of each.
    traffic->passes = (unsigned)larger(traffic->passes, words_per_lane(access) / 2);
    return;
  }
  if (kind == REGION_PARAMETERS || kind == REGION_CONSTANT) {
    traffic->passes = count_distinct(&access->offsets, UINT64_MAX, access->lanes);
    return;
  }
  // A call's parameters are in registers on a GPU.
  if (instruction->space == SPACE_CALL) {
    return;
  }
  if (kind == REGION_LOCAL) {
    find_local_lines(access, traffic);
  } else {
    find_global_lines(access, traffic);
  }
  if (kind != REGION_LOCAL && access->warp->clock) {
    find_l1_passes(access, traffic);
  }
  uint64_t *bytes = instruction->opcode == OP_LD ? &counters->read_bytes : &counters->write_bytes;
  for (unsigned i = 0; i < traffic->line_count; i++) {
    *bytes += sector_bytes(traffic->lines[i].sectors);
  }
  counters->global_atomics += instruction->opcode == OP_ATOM ? count_lanes(access->lanes) : 0;
  if (access->warp->launch->tallies) {
    profile_access(access);
  }
}
