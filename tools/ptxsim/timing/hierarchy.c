// The way from a multiprocessor to DRAM: its L1, its port, the slices of the L2, and DRAM's
// channels.
//
// An access takes the latency of the level that has its data, plus the longest queue on its way.
// Lines are spread over the channels at random, so latency and its spread both grow with the load.
//
// A sector is charged to DRAM when it becomes dirty, and not when it is evicted. That makes a
// launch pay for its own writes, as it does for those of the launch before when the cache is full.
#include "timing/model.h"

Gpu gpu;

enum {
  L1_LINES = L1_AND_SHARED_BYTES / LINE_BYTES,
};

static void clear_usage(Multiprocessor *multiprocessor) {
  for (unsigned i = 0; i < SCHEDULERS; i++) {
    multiprocessor->schedulers[i] = (Scheduler){0};
  }
  multiprocessor->shared_pipe = multiprocessor->port_in = multiprocessor->port_out = (Server){0};
}

// The caches last as long as the process, and are backed only where they are touched.
static void power_on(void) {
  static CacheLine l2_lines[L2_BYTES / LINE_BYTES] __attribute__((aligned(128)));
  static CacheLine l1_lines[MULTIPROCESSORS][L1_LINES] __attribute__((aligned(128)));
  static Cycles fills[MULTIPROCESSORS][L1_LINES];
  gpu.l2 = (Cache){l2_lines, cache_sets_for(COUNT_OF(l2_lines))};
  for (unsigned i = 0; i < DRAM_CHANNELS; i++) {
    gpu.channels[i].writes = WRITE_BATCH * i / DRAM_CHANNELS;
  }
  for (unsigned i = 0; i < MULTIPROCESSORS; i++) {
    gpu.multiprocessors[i].index = i;
    gpu.multiprocessors[i].l1.lines = l1_lines[i];
    gpu.multiprocessors[i].fills = fills[i];
  }
}

void gpu_begin_launch(unsigned multiprocessors, uint64_t l1_bytes) {
  if (!gpu.l2.lines) {
    power_on();
  }
  gpu.now = gpu.drained = later(gpu.now, gpu.drained) + 1;
  gpu.is_skipping = false;
  gpu.dram_bytes = gpu.l2_bytes = 0;
  gpu.l2_busy = gpu.dram_busy = gpu.line_busy = 0;
  gpu.launch_start = gpu.now;
  for (unsigned i = 0; i < L2_SLICES; i++) {
    gpu.slices[i].busy = 0;
  }
  for (unsigned i = 0; i < multiprocessors; i++) {
    Multiprocessor *multiprocessor = &gpu.multiprocessors[i];
    clear_usage(multiprocessor);
    multiprocessor->l1.sets = cache_sets_for(l1_bytes / LINE_BYTES);
    multiprocessor->invalidated = gpu.now;
    multiprocessor->next_fill = 0;
  }
}

// The bytes of the bursts that these sectors lie in.
static unsigned burst_bytes(unsigned sectors) {
  return count_sectors((sectors | sectors >> 1) & 5) * DRAM_BURST_BYTES;
}

static unsigned spread(uint64_t number, unsigned count) {
  return (unsigned)((mix(mix(0, number), 0) >> 32) * count >> 32);
}

// How long a request waits. Nothing queues while the clock is stopped.
static Cycles queue_at(Server *server, Cycles service) {
  if (gpu.is_skipping) {
    server->busy += service;
    return 0;
  }
  return take_turn(server, gpu.now, service) - gpu.now;
}

// A load that has risen seems done before its turn has come, so the launch waits for the queue.
static Cycles finish_at(Server *server, Cycles service) {
  Cycles wait = queue_at(server, service);
  gpu.drained = later(gpu.drained, gpu.now + wait);
  return wait;
}

static Cycles queue_at_slice(uint64_t number, unsigned bytes, double bytes_per_ns) {
  Cycles share = (double)larger(bytes, DRAM_BURST_BYTES) * (CYCLES_PER_NS / bytes_per_ns);
  gpu.l2_bytes += bytes;
  gpu.l2_busy += share;
  return finish_at(&gpu.slices[spread(number, L2_SLICES)], share * L2_SLICES);
}

// Counts `sectors` of a line, of which the `known` ones have been moved before. Returns how long
// they keep their channel busy.
static Cycles charge_dram(unsigned sectors, unsigned known, double bytes_per_ns) {
  Cycles share =
      (burst_bytes(sectors | known) - burst_bytes(known)) * (CYCLES_PER_NS / bytes_per_ns);
  gpu.dram_bytes += sector_bytes(sectors);
  gpu.dram_busy += share;
  return gpu.is_skipping ? 0 : share * DRAM_CHANNELS;
}

// Returns how long the read is held up: by its channel, or by the refresh of its bank.
static Cycles read_dram(uint64_t number, unsigned sectors, unsigned known) {
  Cycles service = charge_dram(sectors, known, DRAM_READ_BYTES_PER_NS);
  Cycles wait = finish_at(&gpu.channels[spread(number, DRAM_CHANNELS)].server, service);
  uint64_t phase = (mix(1, number) + (uint64_t)gpu.now) % REFRESH_INTERVAL;
  return wait + later(REFRESH_PAUSE - (Cycles)phase, 0);
}

// Turning a channel round is slow, so it saves writes up and does them in one batch.
static Cycles write_dram(uint64_t number, unsigned sectors, unsigned known) {
  Channel *channel = &gpu.channels[spread(number, DRAM_CHANNELS)];
  channel->writes += charge_dram(sectors, known, DRAM_WRITE_BYTES_PER_NS);
  Cycles batch = channel->writes >= WRITE_BATCH ? WRITE_BATCH : 0;
  channel->writes -= batch;
  Cycles wait = queue_at(&channel->server, batch);
  gpu.drained = later(gpu.drained, gpu.now + wait - WRITE_BATCH);
  return wait;
}

// A sector that is evicted when only a part of it has been written must first be read.
static CacheLine *find_in_l2(uint64_t number) {
  CacheLine evicted;
  CacheLine *line = cache_touch(&gpu.l2, number, &evicted);
  unsigned partial = evicted.dirty & ~evicted.valid;
  if (partial != 0) {
    read_dram(evicted.number, partial, 0);
  }
  return line;
}

static Cycles l2_latency(unsigned half, uint64_t number) {
  return spread(number, 2) == half ? L2_NEAR_LATENCY : L2_FAR_LATENCY;
}

static Server *line_queue(uint64_t number) {
  Server *queue = &gpu.line_queues[number % LINE_QUEUES];
  queue->busy = queue->free_at < gpu.launch_start ? 0 : queue->busy;
  return queue;
}

// The accesses by which blocks talk to each other take turns at each line, a sector at a time, even
// while the clock is stopped. Returns how long it is until this one is done.
static Cycles queue_at_line(uint64_t number, unsigned sectors) {
  Server *queue = line_queue(number);
  take_turn(queue, gpu.now, sectors * ATOMIC_INTERVAL);
  gpu.line_busy = later(gpu.line_busy, queue->busy);
  gpu.drained = later(gpu.drained, queue->free_at);
  return queue->free_at - gpu.now;
}

// A poll takes its turn too, once the launch has written to its line. But it only fills a wait, so
// it does not make the line count as busy.
static Cycles poll_line(uint64_t number, unsigned sectors) {
  Server *queue = line_queue(number);
  if (queue->busy == 0) {
    return 0;
  }
  queue->free_at = later(queue->free_at, gpu.now) + sectors * ATOMIC_INTERVAL;
  gpu.drained = later(gpu.drained, queue->free_at);
  return queue->free_at - gpu.now;
}

// A request to the L2, which has been held up by `wait` so far.
typedef struct {
  LineUse use;
  unsigned half; // Of the device, that it comes from.
  Cycles at, wait;
  bool is_strong; // Volatile, relaxed or stronger, at the scope of the device.
} Request;

// Returns when the sectors are back, fetching from DRAM those that the line lacks.
static Cycles fetch(CacheLine *line, Request request, Cycles latency) {
  unsigned missing = request.use.sectors & ~line->valid;
  if (missing != 0) {
    Cycles wait = read_dram(line->number, missing, line->valid);
    latency += DRAM_LATENCY - (L2_NEAR_LATENCY + L2_FAR_LATENCY) / 2;
    line->valid |= missing;
    line->ready = later(line->ready, request.at + later(request.wait, wait) + latency);
  }
  return later(request.at + request.wait + latency, line->ready);
}

// A plain load may use the copy that its own half of the L2 has kept. Any other goes to the home.
static Cycles read_l2(Request request) {
  uint64_t number = request.use.number;
  Cycles wait = queue_at_slice(number, sector_bytes(request.use.sectors), L2_READ_BYTES_PER_NS);
  request.wait = later(request.wait, wait);
  if (request.is_strong) {
    request.wait = later(request.wait, poll_line(number, count_sectors(request.use.sectors)));
  }
  CacheLine *line = find_in_l2(number);
  bool has_copy = !request.is_strong && has_lane(line->halves, request.half) &&
                  (request.use.sectors & ~line->valid) == 0;
  line->halves |= lane_bit(request.half);
  return fetch(line, request, has_copy ? L2_NEAR_LATENCY : l2_latency(request.half, number));
}

// Returns how long DRAM holds the write up.
static Cycles make_dirty(CacheLine *line, unsigned sectors) {
  unsigned fresh = sectors & ~line->dirty;
  Cycles wait = fresh ? write_dram(line->number, fresh, line->dirty) : 0;
  line->dirty |= sectors;
  line->halves = 0;
  return wait;
}

static Completion write_l2(Request request) {
  LineUse use = request.use;
  Cycles wait = later(request.wait,
                      queue_at_slice(use.number, sector_bytes(use.sectors), L2_WRITE_BYTES_PER_NS));
  CacheLine *line = find_in_l2(use.number);
  wait = later(wait, request.is_strong ? queue_at_line(use.number, count_sectors(use.sectors)) : 0);
  Cycles dram_wait = make_dirty(line, use.sectors);
  if (use.bytes >= sector_bytes(use.sectors)) {
    line->valid |= use.sectors;
  } else if (use.sectors & ~line->valid) {
    line->written = smaller(line->written + use.bytes, LINE_BYTES);
  }
  if (line->written >= sector_bytes(line->dirty & ~line->valid)) {
    line->valid |= line->dirty;
    line->written = 0;
  }
  return (Completion){request.at + wait + l2_latency(request.half, use.number),
                      request.at + later(wait, dram_wait)};
}

static Completion update_l2(Request request) {
  LineUse use = request.use;
  CacheLine *line = find_in_l2(use.number);
  Cycles wait = later(queue_at_line(use.number, use.passes),
                      queue_at_slice(use.number, use.passes * SECTOR_BYTES, L2_WRITE_BYTES_PER_NS));
  request.wait = later(request.wait, wait);
  Cycles done = fetch(line, request, l2_latency(request.half, use.number));
  return (Completion){done, request.at + later(request.wait, make_dirty(line, use.sectors))};
}

static Cycles queue_at_port(Server *port, unsigned bytes) {
  return finish_at(port, later(bytes / PORT_BYTES_PER_CYCLE, 1));
}

static CacheLine *find_in_l1(Multiprocessor *multiprocessor, uint64_t number) {
  CacheLine evicted;
  CacheLine *line = cache_touch(&multiprocessor->l1, number, &evicted);
  line->valid = line->ready < multiprocessor->invalidated ? 0 : line->valid;
  return line;
}

// A miss needs a line to arrive in, so no more are in flight than the L1 has lines.
static Cycles read_l1(Multiprocessor *multiprocessor, Request request) {
  CacheLine *line = find_in_l1(multiprocessor, request.use.number);
  request.use.sectors &= ~line->valid;
  if (request.use.sectors != 0) {
    Cycles *fill = &multiprocessor->fills[multiprocessor->next_fill++];
    multiprocessor->next_fill %= multiprocessor->l1.sets * CACHE_WAYS;
    request.wait = queue_at_port(&multiprocessor->port_in, sector_bytes(request.use.sectors));
    request.wait = later(request.wait, gpu.is_skipping ? 0 : *fill - later(gpu.now, request.at));
    *fill = read_l2(request);
    line->valid |= request.use.sectors;
    line->ready = later(line->ready, *fill);
  }
  return later(request.at + L1_LATENCY, line->ready);
}

// Stores go through to the L2. Those of local memory also stay in the L1.
Completion access_line(Multiprocessor *multiprocessor, const Access *access, LineUse use,
                       Cycles at) {
  const Instruction *instruction = access->instruction;
  Request request = {use, multiprocessor->index % 2, at, 0, instruction->scope == SCOPE_DEVICE};
  if (instruction->opcode == OP_LD) {
    if (!request.is_strong && !has_flag(instruction, FLAG_PAST_L1)) {
      return (Completion){read_l1(multiprocessor, request), at};
    }
    request.wait = queue_at_port(&multiprocessor->port_in, sector_bytes(use.sectors));
    return (Completion){read_l2(request), at};
  }
  if (access->region->kind == REGION_LOCAL) {
    CacheLine *line = find_in_l1(multiprocessor, use.number);
    line->valid |= use.sectors;
    line->ready = later(line->ready, at);
  }
  request.wait = queue_at_port(&multiprocessor->port_out, sector_bytes(use.sectors));
  return instruction->opcode == OP_ST ? write_l2(request) : update_l2(request);
}

// The driver's own copies are taken to keep the L2 or DRAM busy from start to end.
Estimate time_transfer(uint64_t destination, uint64_t source, uint64_t size) {
  gpu_begin_launch(0, 0);
  gpu.is_skipping = true;
  for (uint64_t offset = 0; offset < size + LINE_BYTES; offset += LINE_BYTES) {
    uint64_t from = (source + offset) / LINE_BYTES;
    uint64_t to = (destination + offset) / LINE_BYTES;
    if (source != 0 && from * LINE_BYTES < source + size) {
      read_l2((Request){.use = use_between(from, source, source + size), .at = gpu.now});
    }
    if (to * LINE_BYTES < destination + size) {
      write_l2((Request){.use = use_between(to, destination, destination + size), .at = gpu.now});
    }
  }
  Cycles duration = BLOCK_TURNOVER + (source != 0 ? DRAM_LATENCY : L2_FAR_LATENCY) +
                    later(gpu.l2_busy, gpu.dram_busy);
  gpu.now += duration;
  return (Estimate){.nanoseconds = duration / CYCLES_PER_NS,
                    .dram_bytes = gpu.dram_bytes,
                    .l2_bytes = gpu.l2_bytes};
}

void forget_cached(uint64_t address, uint64_t size) {
  uint64_t first = address / LINE_BYTES;
  uint64_t count = (address + size - 1) / LINE_BYTES - first + 1;
  for (uint64_t i = 0; i < smaller(count, gpu.l2.sets); i++) {
    CacheLine *set = cache_set(&gpu.l2, first + i);
    for (unsigned way = 0; way < CACHE_WAYS; way++) {
      set[way] = set[way].number - first < count ? (CacheLine){0} : set[way];
    }
  }
}
