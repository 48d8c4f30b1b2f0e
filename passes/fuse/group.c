// Sorts the segops of each region into groups that can run as one, in a single pass over it.
//
// Every op has a slot, which gives its place in the new order, and a group has one for all of its
// members. A segop joins an earlier group in one of two ways: the group sinks to the segop's slot,
// if nothing has used its results yet; or the segop rises to the group's, if all else that it needs
// is ready by then. Scalar code rises as far as it can and a `close` sinks, to keep out of the way.
#include "passes/fuse/fuse.h"

#include "ir/guards.h"
#include "ir/walk.h"

#include <inttypes.h>

typedef struct Group {
  struct Group *merged_into;
  Member *first;
  Member *last;
  Opcode code; // Of the op that it becomes.
  Summary summary;
  size_t slot;
  bool is_sealed;        // Something relies on its being no later than its slot.
  bool has_parallel_map; // A segmap with segops inside.
  bool has_early_rows;   // A member that yields arrays before any scan.
  // How the segop that is being placed uses its results.
  const Op *reader;
  const Op *producer;
  const char *foreign_use; // Why some use is not of the element that the same point makes.
  bool is_read_late;
} Group;

typedef VECTOR(Group *) Groups;

typedef struct {
  Op *op;
  Member *member; // Of a segop.
  size_t slot;
  Groups contributors; // Of an `open`.
  bool is_floating;    // A `close` that has no slot yet.
} Place;

typedef struct {
  Fusion *fusion;
  Arena *scratch;
  Map *leaders;
  Map places;  // By op, for this region alone.
  Map readers; // From an array to the latest group that read it.
  VECTOR(Place *) in_order;
  size_t now; // The slot of the op that is being placed. They are even, to leave room for closes.
  size_t scalar_guard; // The latest slot that holds an assert or a check, outside any segop.
  bool has_merged;
} Schedule;

static Group *current(Group *group) {
  while (group->merged_into) {
    group->merged_into =
        group->merged_into->merged_into ? group->merged_into->merged_into : group->merged_into;
    group = group->merged_into;
  }
  return group;
}

static Place *place_defining(const Schedule *schedule, const Value *value) {
  const Op *op = value->owner ? value->owner->op : value->op;
  return op ? map_get(&schedule->places, op) : NULL;
}

static size_t slot_of(const Place *place) {
  return place->member ? current(place->member->group)->slot : place->slot;
}

static void settle_close(const Schedule *schedule, Place *close) {
  const Place *open = place_defining(schedule, close->op->operands.at[0]);
  for (size_t i = 0; i < open->contributors.count; i++) {
    current(open->contributors.at[i])->is_sealed = true;
  }
  close->is_floating = false;
  close->slot = schedule->now - 1;
}

static void settle_closes(const Schedule *schedule, Values used) {
  for (size_t i = 0; i < used.count; i++) {
    Place *place = place_defining(schedule, used.at[i]);
    if (place && place->is_floating) {
      settle_close(schedule, place);
    }
  }
}

// The latest slot in which one of the values is made, leaving out those of a group.
static size_t ready_slot(const Schedule *schedule, Values values, const Group *except) {
  size_t latest = 0;
  for (size_t i = 0; i < values.count; i++) {
    const Place *place = place_defining(schedule, values.at[i]);
    if (place && !(place->member && current(place->member->group) == except)) {
      latest = slot_of(place) > latest ? slot_of(place) : latest;
    }
  }
  return latest;
}

static void seal_producers(const Schedule *schedule, Values values, const Group *except) {
  for (size_t i = 0; i < values.count; i++) {
    const Place *place = place_defining(schedule, values.at[i]);
    if (place && place->member && current(place->member->group) != except) {
      current(place->member->group)->is_sealed = true;
    }
  }
}

static void place_other(Schedule *schedule, Place *place, Values free) {
  Op *op = place->op;
  seal_producers(schedule, free, NULL);
  place->slot = op_is_speculatable(op) ? ready_slot(schedule, free, NULL) : schedule->now;
  if (op_can_fail(op)) {
    schedule->scalar_guard = place->slot;
  }
  if (op->code != OP_CLOSE) {
    return;
  }
  // Until it closes, an accumulator keeps alive the arrays that its operator reads.
  Op *open = accumulator_scope(op->operands.at[0]);
  const Region *combine = op_operator(open);
  place->is_floating = true;
  if (combine &&
      summarize(schedule->fusion, open, region_free_values(schedule->scratch, combine)).deadline !=
          NEVER) {
    settle_close(schedule, place);
  }
}

// The segop that is being placed.
typedef struct {
  Schedule *schedule;
  Op *op;
  const Region *region; // The one of its regions that is being looked at.
  Groups producers;
} Reader;

// Whether the op takes from its array only what is made at the reader's own point.
static bool reads_own_point(const Reader *reader, const Op *op) {
  if ((op->code != OP_INDEX && op->code != OP_VIEW) || reader->region == op_operator(reader->op)) {
    return false;
  }
  Values point = values_slice(reader->region->parameters, 0, op_inputs(reader->op).count);
  Values at = op_group(op, op->code == OP_INDEX ? LABEL_AT : LABEL_START);
  Values axes = op_group(op, LABEL_AXES);
  for (size_t k = 0; k < axes.count; k++) {
    if ((size_t)value_integer(axes.at[k]) < point.count) {
      return false;
    }
  }
  return at.count >= point.count && values_equal(values_slice(at, 0, point.count), point);
}

static void add_candidate(Schedule *schedule, Groups *candidates, Group *group, const Op *reader) {
  group->reader = reader;
  group->producer = NULL;
  group->foreign_use = NULL;
  group->is_read_late = false;
  VECTOR_PUSH(schedule->scratch, candidates, group);
}

static void note_use(Reader *reader, const Value *value, bool is_at_own_point) {
  const Place *place = place_defining(reader->schedule, value);
  if (!place || !place->member) {
    return;
  }
  const Op *producer = place->op;
  Group *group = current(place->member->group);
  if (group->reader != reader->op) {
    add_candidate(reader->schedule, &reader->producers, group, reader->op);
  }
  if (group->foreign_use) {
    return;
  }
  group->producer = producer;
  if (value_is_token(value)) {
    group->foreign_use = "its checks must hold for every element before the consumer runs";
  } else if (producer->code != OP_SEGSCAN && value->position < operand_count(producer)) {
    group->foreign_use = producer->code == OP_SEGFILTER
                             ? "a filter must end before its result is used"
                             : "a reduction must end before its result is used";
  } else if (!is_at_own_point || !values_equal(op_inputs(producer), op_inputs(reader->op))) {
    const char *obstacle = map_get(&reader->schedule->fusion->obstacles, producer);
    group->foreign_use = obstacle ? obstacle : "its elements are read at other positions";
  }
  bool is_late = place->member->is_late || producer->code == OP_SEGSCAN;
  group->is_read_late |= is_late && reader->region == reader->op->regions.at[0];
}

static void note_uses(Reader *reader, Values values, bool starts_with_own_point) {
  for (size_t i = 0; i < values.count; i++) {
    note_use(reader, values.at[i], i == 0 && starts_with_own_point);
  }
}

static void find_producers_in(Reader *reader, const Region *region) {
  FOR_EACH_OP (op, region) {
    note_uses(reader, op->operands, reads_own_point(reader, op));
    note_uses(reader, op->guards, false);
    for (size_t i = 0; i < op->regions.count; i++) {
      find_producers_in(reader, op->regions.at[i]);
    }
  }
  note_uses(reader, region->yields, false);
}

// The op's own guards do not keep it from a group: they only vouch for its space, and the group's
// is the same.
static Groups find_producers(Schedule *schedule, Op *op) {
  Reader reader = {.schedule = schedule, .op = op};
  note_uses(&reader, op->operands, false);
  for (size_t i = 0; i < op->regions.count; i++) {
    reader.region = op->regions.at[i];
    find_producers_in(&reader, reader.region);
  }
  return reader.producers;
}

// Adds the groups that read one of the same arrays, and whose results the op does not use.
static void find_siblings(Schedule *schedule, const Group *own, Values free, Groups *candidates) {
  const Op *op = own->first->op;
  for (size_t i = 0; i < free.count; i++) {
    Group *group = map_get(&schedule->readers, free.at[i]);
    group = group ? current(group) : NULL;
    if (group && group->reader != op && values_equal(op_inputs(group->first->op), op_inputs(op)) &&
        (group->summary.contents & HAS_SEGOPS) == (own->summary.contents & HAS_SEGOPS)) {
      add_candidate(schedule, candidates, group, op);
    }
  }
}

// Interchange needs to find an operator on arrays as it was written.
static bool combines_arrays(const Group *group) {
  return values_contain_array(op_group(group->first->op, LABEL_INIT));
}

// The totals leave the scan through an accumulator, which only a flat kernel has no trouble with.
static bool can_scan_reduction(const Schedule *schedule, const Group *other, const Group *own) {
  return schedule->fusion->may_scan_reductions && !op_is_inside_segop(own->first->op) &&
         !((other->summary.contents | own->summary.contents) & HAS_SEGOPS);
}

// Whether the group is plain enough to run in a filter's body.
static bool suits_filter(const Group *group) {
  return group->code == OP_SEGMAP && !group->has_early_rows &&
         !(group->summary.contents & (HAS_SEGOPS | HAS_CONTRIBUTIONS));
}

// Why the segop `reader`, and whatever is in its group so far, cannot run together with another.
static const char *incompatibility(const Schedule *schedule, const Group *other, const Group *own,
                                   const Op *reader) {
  if (other->foreign_use) {
    return other->foreign_use;
  }
  if ((other->first->op->attributes.flags ^ reader->attributes.flags) & SCHEDULE_FLAGS) {
    return "only one of them is marked sequential";
  }
  if (combines_arrays(other) || combines_arrays(own)) {
    return "an operator combines arrays";
  }
  if ((own->code == OP_SEGFILTER && !suits_filter(other)) ||
      (other->code == OP_SEGFILTER && !suits_filter(own))) {
    return "a filter shares its pass only with plain maps that give scalars";
  }
  if (other->is_read_late && reader->code != OP_SEGMAP) {
    return "what a scan gives cannot be combined again in the same pass";
  }
  if (other->code != own->code && other->code != OP_SEGMAP && own->code != OP_SEGMAP &&
      !can_scan_reduction(schedule, other, own)) {
    return "this scan and reduction cannot share a pass";
  }
  if ((other->has_parallel_map && own->code != OP_SEGMAP) ||
      (own->has_parallel_map && other->code != OP_SEGMAP)) {
    return "the parallelism inside the map would be lost";
  }
  bool has_rows_before_scan = own->code == OP_SEGSCAN && other->has_early_rows;
  if (has_rows_before_scan || (other->code == OP_SEGSCAN && own->has_early_rows)) {
    return "arrays cannot be passed across a scan";
  }
  return NULL;
}

static const char *obstacle_to_sinking(const Schedule *schedule, const Group *group, const Op *to) {
  if (group->is_sealed) {
    return "its results are needed before the consumer can run";
  }
  if (op_span(&schedule->fusion->aliases, to).last >= group->summary.deadline) {
    return "an array that it reads is updated in between";
  }
  return NULL;
}

// Scalar code in the group's own slot comes after it. An op that can fail stays behind the scalar
// asserts before it, whose messages are likely to say more.
static bool can_rise(const Schedule *schedule, const Group *own, Values free, const Group *to) {
  return ready_slot(schedule, free, to) < to->slot &&
         (!(own->summary.contents & HAS_GUARDS) || schedule->scalar_guard < to->slot);
}

// The other group's members come first.
static void absorb(Schedule *schedule, Group *own, Group *other) {
  Member *reader = own->last;
  pass_remark(schedule->fusion->pass, REMARK_DONE, other->last->op->attributes.location,
              "fused with the %s on line %" PRIu32, other->producer ? "consumer" : "sibling",
              reader->op->attributes.location.line);
  other->merged_into = own;
  other->last->next = own->first;
  own->first = other->first;
  own->code = merged_code(own->code, other->code);
  summary_add(&own->summary, other->summary);
  own->has_parallel_map |= other->has_parallel_map;
  own->has_early_rows |= other->has_early_rows;
  reader->is_late |= other->is_read_late;
  schedule->has_merged = true;
}

static Group *new_group(Schedule *schedule, Place *place, Values free) {
  Op *op = place->op;
  Group *group = ARENA_NEW(schedule->scratch, Group);
  place->member = ARENA_NEW(schedule->scratch, Member);
  *place->member = (Member){.op = op, .group = group};
  *group = (Group){.first = place->member,
                   .last = place->member,
                   .code = op->code,
                   .summary = summarize(schedule->fusion, op, free),
                   .slot = schedule->now};
  group->has_parallel_map = op->code == OP_SEGMAP && (group->summary.contents & HAS_SEGOPS);
  group->has_early_rows = op->code != OP_SEGSCAN && values_contain_array(op->regions.at[0]->yields);
  return group;
}

static void join_candidates(Schedule *schedule, Group *own, Groups candidates, Values free) {
  const Op *op = own->last->op;
  Group *latest = NULL;
  for (size_t i = 0; i < candidates.count; i++) {
    Group *other = candidates.at[i];
    const char *reason = incompatibility(schedule, other, own, op);
    if (!reason) {
      reason = obstacle_to_sinking(schedule, other, op);
      latest = !latest || other->slot > latest->slot ? other : latest;
    }
    if (!reason) {
      absorb(schedule, own, other);
    } else if (other->producer) {
      VECTOR_PUSH(schedule->scratch, &schedule->fusion->misses,
                  (Miss){other->producer, op, reason});
    }
  }
  if (latest && own->first == own->last && can_rise(schedule, own, free, latest)) {
    absorb(schedule, own, latest);
    own->slot = latest->slot;
    own->is_sealed = latest->is_sealed;
  }
}

static void place_segop(Schedule *schedule, Place *place, Values free) {
  Groups candidates = find_producers(schedule, place->op);
  Group *own = new_group(schedule, place, free);
  find_siblings(schedule, own, free, &candidates);
  join_candidates(schedule, own, candidates, free);
  seal_producers(schedule, free, own);
  for (size_t i = 0; i < free.count; i++) {
    Place *open =
        free.at[i]->type.scalar == SCALAR_ACC ? place_defining(schedule, free.at[i]) : NULL;
    if (open) {
      VECTOR_PUSH(schedule->scratch, &open->contributors, own);
    } else if (value_is_array(free.at[i])) {
      map_put(&schedule->readers, free.at[i], own);
    }
  }
}

// Puts the ops in the order of their slots, where a group's first member stands for it all.
static void reorder(const Schedule *schedule, Region *region) {
  Ops *slots = ARENA_ARRAY(schedule->scratch, Ops, schedule->now);
  for (size_t i = 0; i < schedule->in_order.count; i++) {
    const Place *place = schedule->in_order.at[i];
    Group *group = place->member ? current(place->member->group) : NULL;
    op_remove(place->op);
    if (group && group->first == place->member) {
      map_put(schedule->leaders, place->op, group->first->next ? group->first : NULL);
      VECTOR_PUSH(schedule->scratch, &slots[group->slot], place->op);
    }
  }
  for (size_t i = 0; i < schedule->in_order.count; i++) {
    const Place *place = schedule->in_order.at[i];
    if (!place->member) {
      size_t slot = place->is_floating ? schedule->now - 1 : place->slot;
      VECTOR_PUSH(schedule->scratch, &slots[slot], place->op);
    }
  }
  for (size_t slot = 0; slot < schedule->now; slot++) {
    for (size_t i = 0; i < slots[slot].count; i++) {
      op_insert(slots[slot].at[i], region, NULL);
    }
  }
}

static size_t count_segops(const Region *region) {
  size_t count = 0;
  FOR_EACH_OP (op, region) {
    count += op_is_segop(op);
  }
  return count;
}

static bool schedule_ops(Fusion *fusion, Region *region, Map *leaders) {
  Arena *scratch = fusion->pass->scratch;
  Schedule schedule = {.fusion = fusion,
                       .scratch = scratch,
                       .leaders = leaders,
                       .places.arena = scratch,
                       .readers.arena = scratch,
                       .now = 2};
  FOR_EACH_OP (op, region) {
    Place *place = ARENA_NEW(scratch, Place);
    place->op = op;
    Values free = op_free_values(scratch, op);
    settle_closes(&schedule, free);
    if (op_is_segop(op)) {
      place_segop(&schedule, place, free);
    } else {
      place_other(&schedule, place, free);
    }
    map_put(&schedule.places, op, place);
    VECTOR_PUSH(scratch, &schedule.in_order, place);
    schedule.now += 2;
  }
  if (schedule.has_merged) {
    reorder(&schedule, region);
  }
  return schedule.has_merged;
}

// Reordering takes ops out of a region, so each is scheduled before any inside it.
static bool schedule_region(Fusion *fusion, Region *region, Map *leaders) {
  VECTOR(Region *) inner = {0};
  FOR_EACH_OP (op, region) {
    for (size_t i = 0; i < op->regions.count; i++) {
      VECTOR_PUSH(fusion->pass->scratch, &inner, op->regions.at[i]);
    }
  }
  bool has_merged = count_segops(region) > 1 && schedule_ops(fusion, region, leaders);
  for (size_t i = 0; i < inner.count; i++) {
    has_merged |= schedule_region(fusion, inner.at[i], leaders);
  }
  return has_merged;
}

bool merge_groups(Fusion *fusion) {
  Map leaders = {.arena = fusion->pass->scratch};
  if (!schedule_region(fusion, fusion->function->body, &leaders)) {
    return false;
  }
  emit_groups(fusion, &leaders);
  return true;
}
