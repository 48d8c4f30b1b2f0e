// Sorts the segops of each region into groups that can run as one, in a single pass over it.
//
// Every op gets a *slot*, which gives its place in the new order, and the members of a group share
// one. A segop joins an earlier group in one of two ways: the group *sinks* to the segop's slot, if
// nothing has used its results yet; or the segop *rises* to the group's, if all else that it needs
// is ready by then. To keep out of the way, scalar code rises as far as it can, and a `close` sinks
// until something needs it.
#include "passes/fuse/fuse.h"

#include "ir/guards.h"
#include "ir/walk.h"
#include "passes/common/distribution/plan.h"

#include <inttypes.h>

typedef struct FusionGroup {
  struct FusionGroup *merged_into;
  GroupMember *first;
  GroupMember *last;
  Opcode code; // Of the op that it becomes.
  OpSummary summary;
  size_t slot;
  bool is_sealed;        // It cannot sink, since something after it uses its results.
  bool has_parallel_map; // It has a segmap with parallel work inside.
  bool yields_rows;      // It has a member, other than a scan, whose body yields arrays.
  // How the segop that is being placed uses its results.
  const Op *reader;
  const Op *producer;
  const char *obstacle; // Set if some use is not of the element that the same point makes.
  bool is_scan_read;    // The segop's body reads what comes out of a scan.
} FusionGroup;

typedef VECTOR(FusionGroup *) FusionGroups;

typedef struct {
  Op *op;
  GroupMember *member; // For a segop.
  size_t slot;
  FusionGroups contributors; // For an `open`: the groups that contribute to it.
  bool is_floating;          // A `close` that has no slot yet.
} PlacedOp;

typedef struct {
  Fusion *fusion;
  Arena *scratch;
  Map *leaders;
  Map places;  // By op, for this region alone.
  Map readers; // From an array to the latest group that read it.
  VECTOR(PlacedOp *) in_order;
  size_t now; // The slot of the op that is being placed. They are even, to leave room for closes.
  size_t scalar_guard; // The latest slot that holds an assert or a check, outside any segop.
  bool has_merged;
} Grouping;

// The group that this one has become part of.
static FusionGroup *current(FusionGroup *group) {
  while (group->merged_into) {
    group->merged_into =
        group->merged_into->merged_into ? group->merged_into->merged_into : group->merged_into;
    group = group->merged_into;
  }
  return group;
}

// Null for a value from outside the region, or a parameter.
static PlacedOp *definition_of(const Grouping *grouping, const Value *value) {
  const Op *op = value_binder(value)->op;
  return op ? map_get(&grouping->places, op) : NULL;
}

static size_t slot_of(const PlacedOp *place) {
  return place->member ? current(place->member->group)->slot : place->slot;
}

// Puts a `close` just before the op that is being placed. Its contributors can sink no further.
static void settle_close(const Grouping *grouping, PlacedOp *close) {
  const PlacedOp *open = definition_of(grouping, close->op->operands.at[0]);
  for (size_t i = 0; i < open->contributors.count; i++) {
    current(open->contributors.at[i])->is_sealed = true;
  }
  close->is_floating = false;
  close->slot = grouping->now - 1;
}

static void settle_closes(const Grouping *grouping, Values used) {
  for (size_t i = 0; i < used.count; i++) {
    PlacedOp *place = definition_of(grouping, used.at[i]);
    if (place && place->is_floating) {
      settle_close(grouping, place);
    }
  }
}

// The latest slot in which one of the values is made, leaving out those of a group.
static size_t ready_slot(const Grouping *grouping, Values values, const FusionGroup *except) {
  size_t latest = 0;
  for (size_t i = 0; i < values.count; i++) {
    const PlacedOp *place = definition_of(grouping, values.at[i]);
    if (place && !(place->member && current(place->member->group) == except)) {
      latest = slot_of(place) > latest ? slot_of(place) : latest;
    }
  }
  return latest;
}

static void seal_producers(const Grouping *grouping, Values values, const FusionGroup *except) {
  for (size_t i = 0; i < values.count; i++) {
    const PlacedOp *place = definition_of(grouping, values.at[i]);
    if (place && place->member && current(place->member->group) != except) {
      current(place->member->group)->is_sealed = true;
    }
  }
}

// For an op that is not a segop.
static void place_other(Grouping *grouping, PlacedOp *place, Values free) {
  Op *op = place->op;
  seal_producers(grouping, free, NULL);
  place->slot = op_is_speculatable(op) ? ready_slot(grouping, free, NULL) : grouping->now;
  if (op_can_fail(op)) {
    grouping->scalar_guard = place->slot;
  }
  if (op->code != OP_CLOSE) {
    return;
  }
  // Until it closes, an accumulator keeps alive the arrays that its operator reads.
  Op *open = accumulator_scope(op->operands.at[0]);
  const Region *combine = op_operator(open);
  place->is_floating = true;
  if (combine &&
      summarize(grouping->fusion, open, region_free_values(grouping->scratch, combine)).deadline !=
          NEVER) {
    settle_close(grouping, place);
  }
}

// The segop that is being placed.
typedef struct {
  Grouping *grouping;
  Op *op;
  const Region *region; // The one of its regions that is being looked at.
  FusionGroups producers;
} Consumer;

// Whether the op takes from its array only what is made at the reader's own point.
static bool reads_own_point(const Consumer *reader, const Op *op) {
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

static void add_candidate(Grouping *grouping, FusionGroups *candidates, FusionGroup *group,
                          const Op *reader) {
  group->reader = reader;
  group->producer = NULL;
  group->obstacle = NULL;
  group->is_scan_read = false;
  VECTOR_PUSH(grouping->scratch, candidates, group);
}

// If a group makes the value, adds that group to the consumer's producers, and notes whether this
// use keeps the two apart.
static void note_use(Consumer *reader, const Value *value, bool is_at_own_point) {
  const PlacedOp *place = definition_of(reader->grouping, value);
  if (!place || !place->member) {
    return;
  }
  const Op *producer = place->op;
  FusionGroup *group = current(place->member->group);
  if (group->reader != reader->op) {
    add_candidate(reader->grouping, &reader->producers, group, reader->op);
  }
  if (group->obstacle) {
    return;
  }
  group->producer = producer;
  if (value_is_token(value)) {
    group->obstacle = "its checks must hold for every element before the consumer runs";
  } else if (producer->code != OP_SEGSCAN && value->position < operand_count(producer)) {
    group->obstacle = producer->code == OP_SEGFILTER
                          ? "a filter must end before its result is used"
                          : "a reduction must end before its result is used";
  } else if (!is_at_own_point || !values_equal(op_inputs(producer), op_inputs(reader->op))) {
    const char *obstacle = map_get(&reader->grouping->fusion->obstacles, producer);
    group->obstacle = obstacle ? obstacle : "its elements are read at other positions";
  }
  bool is_after_scan = place->member->is_after_scan || producer->code == OP_SEGSCAN;
  group->is_scan_read |= is_after_scan && reader->region == reader->op->regions.at[0];
}

static void note_uses(Consumer *reader, Values values, bool starts_with_own_point) {
  for (size_t i = 0; i < values.count; i++) {
    note_use(reader, values.at[i], i == 0 && starts_with_own_point);
  }
}

static void find_producers_in(Consumer *reader, const Region *region) {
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
static FusionGroups find_producers(Grouping *grouping, Op *op) {
  Consumer reader = {.grouping = grouping, .op = op};
  note_uses(&reader, op->operands, false);
  for (size_t i = 0; i < op->regions.count; i++) {
    reader.region = op->regions.at[i];
    find_producers_in(&reader, reader.region);
  }
  return reader.producers;
}

// Adds the groups that read one of the same arrays, and whose results the op does not use.
static void find_siblings(Grouping *grouping, const FusionGroup *own, Values free,
                          FusionGroups *candidates) {
  const Op *op = own->first->op;
  for (size_t i = 0; i < free.count; i++) {
    FusionGroup *group = map_get(&grouping->readers, free.at[i]);
    group = group ? current(group) : NULL;
    if (group && group->reader != op && values_equal(op_inputs(group->first->op), op_inputs(op)) &&
        (group->summary.contents & HAS_SEGOPS) == (own->summary.contents & HAS_SEGOPS)) {
      add_candidate(grouping, candidates, group, op);
    }
  }
}

// Interchange needs to find an operator on arrays as it was written.
static bool combines_arrays(const FusionGroup *group) {
  return values_contain_array(op_group(group->first->op, LABEL_INIT));
}

// Whether a reduction may become part of a scan. Its totals then leave through an accumulator,
// which would hinder the extraction of a nest, so the kernel must be flat.
static bool can_scan_reduction(const Grouping *grouping, const FusionGroup *other,
                               const FusionGroup *own) {
  return grouping->fusion->may_scan_reductions && !op_is_inside_segop(own->first->op) &&
         !((other->summary.contents | own->summary.contents) & HAS_SEGOPS);
}

// Whether the group is plain enough to run in a filter's body.
static bool suits_filter(const FusionGroup *group) {
  return group->code == OP_SEGMAP && !group->yields_rows &&
         !(group->summary.contents & (HAS_SEGOPS | HAS_CONTRIBUTIONS));
}

// Why the segop `reader`, and whatever is in its group so far, cannot run together with another.
static const char *incompatibility(const Grouping *grouping, const FusionGroup *other,
                                   const FusionGroup *own, const Op *reader) {
  if (other->obstacle) {
    return other->obstacle;
  }
  if ((other->first->op->attributes.flags ^ reader->attributes.flags) & SCHEDULE_FLAGS) {
    return "only one of them is marked sequential";
  }
  if ((other->summary.contents | own->summary.contents) & HAS_LOANS) {
    return "the threads of one of them update their rows in place";
  }
  if (combines_arrays(other) || combines_arrays(own)) {
    return "an operator combines arrays";
  }
  if ((own->code == OP_SEGFILTER && !suits_filter(other)) ||
      (other->code == OP_SEGFILTER && !suits_filter(own))) {
    return "a filter shares its pass only with plain maps that give scalars";
  }
  if (other->is_scan_read && reader->code != OP_SEGMAP) {
    return "what a scan gives cannot be combined again in the same pass";
  }
  if (other->code != own->code && other->code != OP_SEGMAP && own->code != OP_SEGMAP &&
      !can_scan_reduction(grouping, other, own)) {
    return "this scan and reduction cannot share a pass";
  }
  if ((other->has_parallel_map && own->code != OP_SEGMAP) ||
      (own->has_parallel_map && other->code != OP_SEGMAP)) {
    return "the parallelism inside the map would be lost";
  }
  bool has_rows_before_scan = own->code == OP_SEGSCAN && other->yields_rows;
  if (has_rows_before_scan || (other->code == OP_SEGSCAN && own->yields_rows)) {
    return "arrays cannot be passed across a scan";
  }
  return NULL;
}

static const char *obstacle_to_sinking(const Grouping *grouping, const FusionGroup *group,
                                       const Op *to) {
  if (group->is_sealed) {
    return "its results are needed before the consumer can run";
  }
  if (op_span(&grouping->fusion->aliases, to).last >= group->summary.deadline) {
    return "an array that it reads is updated in between";
  }
  return NULL;
}

// Scalar code that has the group's own slot comes after the group. An op that can fail stays behind
// the scalar asserts before it, whose messages are likely to say more.
static bool can_rise(const Grouping *grouping, const FusionGroup *own, Values free,
                     const FusionGroup *to) {
  return ready_slot(grouping, free, to) < to->slot &&
         (!(own->summary.contents & HAS_GUARDS) || grouping->scalar_guard < to->slot);
}

// Merges an earlier group into that of the segop that is being placed.
static void absorb(Grouping *grouping, FusionGroup *own, FusionGroup *other) {
  GroupMember *reader = own->last;
  pass_remark(grouping->fusion->pass, REMARK_DONE, other->last->op->attributes.location,
              "fused with the %s on line %" PRIu32, other->producer ? "consumer" : "sibling",
              reader->op->attributes.location.line);
  other->merged_into = own;
  other->last->next = own->first;
  own->first = other->first;
  own->code = merged_code(own->code, other->code);
  summary_add(&own->summary, other->summary);
  own->has_parallel_map |= other->has_parallel_map;
  own->yields_rows |= other->yields_rows;
  reader->is_after_scan |= other->is_scan_read;
  grouping->has_merged = true;
}

static bool is_large_kernel(const Op *op) {
  return op_is_kernel(op) && parallel_sizes(op).count > 0;
}

// Whether any op inside it may yet run in parallel.
static bool keeps_parallel_work(const Op *segmap) {
  for (const Op *outer = segmap->parent->parent; outer; outer = outer->parent->parent) {
    if (op_has_flag(outer, FLAG_THREADS | FLAG_SEQUENTIAL | FLAG_SEQUENTIAL_INNER)) {
      return false;
    }
  }
  return region_holds(segmap->regions.at[0], is_large_kernel);
}

static FusionGroup *new_group(Grouping *grouping, PlacedOp *place, Values free) {
  Op *op = place->op;
  FusionGroup *group = ARENA_NEW(grouping->scratch, FusionGroup);
  place->member = ARENA_NEW(grouping->scratch, GroupMember);
  *place->member = (GroupMember){.op = op, .group = group};
  *group = (FusionGroup){.first = place->member,
                         .last = place->member,
                         .code = op->code,
                         .summary = summarize(grouping->fusion, op, free),
                         .slot = grouping->now};
  group->has_parallel_map = op->code == OP_SEGMAP && keeps_parallel_work(op);
  group->yields_rows = op->code != OP_SEGSCAN && values_contain_array(op->regions.at[0]->yields);
  return group;
}

// Sinks each candidate that can sink. If none can, the segop tries to rise to the latest of them.
static void join_candidates(Grouping *grouping, FusionGroup *own, FusionGroups candidates,
                            Values free) {
  const Op *op = own->last->op;
  FusionGroup *latest = NULL;
  for (size_t i = 0; i < candidates.count; i++) {
    FusionGroup *other = candidates.at[i];
    const char *reason = incompatibility(grouping, other, own, op);
    if (!reason) {
      reason = obstacle_to_sinking(grouping, other, op);
      latest = !latest || other->slot > latest->slot ? other : latest;
    }
    if (!reason) {
      absorb(grouping, own, other);
    } else if (other->producer) {
      VECTOR_PUSH(grouping->scratch, &grouping->fusion->misses,
                  (MissedFusion){other->producer, op, reason});
    }
  }
  if (latest && own->first == own->last && can_rise(grouping, own, free, latest)) {
    absorb(grouping, own, latest);
    own->slot = latest->slot;
    own->is_sealed = latest->is_sealed;
  }
}

static void place_segop(Grouping *grouping, PlacedOp *place, Values free) {
  FusionGroups candidates = find_producers(grouping, place->op);
  FusionGroup *own = new_group(grouping, place, free);
  find_siblings(grouping, own, free, &candidates);
  join_candidates(grouping, own, candidates, free);
  seal_producers(grouping, free, own);
  for (size_t i = 0; i < free.count; i++) {
    PlacedOp *open =
        free.at[i]->type.scalar == SCALAR_ACC ? definition_of(grouping, free.at[i]) : NULL;
    if (open) {
      VECTOR_PUSH(grouping->scratch, &open->contributors, own);
    } else if (value_is_array(free.at[i])) {
      map_put(&grouping->readers, free.at[i], own);
    }
  }
}

// Puts the ops in the order of their slots, where a group's first member stands for it all.
static void reorder(const Grouping *grouping, Region *region) {
  Ops *slots = ARENA_ARRAY(grouping->scratch, Ops, grouping->now);
  for (size_t i = 0; i < grouping->in_order.count; i++) {
    const PlacedOp *place = grouping->in_order.at[i];
    FusionGroup *group = place->member ? current(place->member->group) : NULL;
    op_remove(place->op);
    if (group && group->first == place->member) {
      map_put(grouping->leaders, place->op, group->first->next ? group->first : NULL);
      VECTOR_PUSH(grouping->scratch, &slots[group->slot], place->op);
    }
  }
  for (size_t i = 0; i < grouping->in_order.count; i++) {
    const PlacedOp *place = grouping->in_order.at[i];
    if (!place->member) {
      size_t slot = place->is_floating ? grouping->now - 1 : place->slot;
      VECTOR_PUSH(grouping->scratch, &slots[slot], place->op);
    }
  }
  for (size_t slot = 0; slot < grouping->now; slot++) {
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

static bool group_ops(Fusion *fusion, Region *region, Map *leaders) {
  Arena *scratch = fusion->pass->scratch;
  Grouping grouping = {.fusion = fusion,
                       .scratch = scratch,
                       .leaders = leaders,
                       .places.arena = scratch,
                       .readers.arena = scratch,
                       .now = 2};
  FOR_EACH_OP (op, region) {
    PlacedOp *place = ARENA_NEW(scratch, PlacedOp);
    place->op = op;
    Values free = op_free_values(scratch, op);
    settle_closes(&grouping, free);
    if (op_is_segop(op)) {
      place_segop(&grouping, place, free);
    } else {
      place_other(&grouping, place, free);
    }
    map_put(&grouping.places, op, place);
    VECTOR_PUSH(scratch, &grouping.in_order, place);
    grouping.now += 2;
  }
  if (grouping.has_merged) {
    reorder(&grouping, region);
  }
  return grouping.has_merged;
}

// Reordering takes ops out of a region, so each is grouped before any inside it.
static bool group_region(Fusion *fusion, Region *region, Map *leaders) {
  VECTOR(Region *) inner = {0};
  FOR_EACH_OP (op, region) {
    for (size_t i = 0; i < op->regions.count; i++) {
      VECTOR_PUSH(fusion->pass->scratch, &inner, op->regions.at[i]);
    }
  }
  bool has_merged = count_segops(region) > 1 && group_ops(fusion, region, leaders);
  for (size_t i = 0; i < inner.count; i++) {
    has_merged |= group_region(fusion, inner.at[i], leaders);
  }
  return has_merged;
}

bool merge_groups(Fusion *fusion) {
  Map leaders = {.arena = fusion->pass->scratch};
  if (!group_region(fusion, fusion->function->body, &leaders)) {
    return false;
  }
  emit_groups(fusion, &leaders);
  return true;
}
