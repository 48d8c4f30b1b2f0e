// The two launches of a ragged op, and the queue of groups between them.
#include "passes/lower/ragged/ragged.h"

#include "ir/analysis/operators.h"
#include "ir/walk.h"

enum {
  // A segment's rank in its group is a byte.
  MAX_THREADS = 256,
  // With an operator, more would crowd threads out of shared memory, and lengthen each warp's work.
  MAX_ITEMS = 20,
  // A word of the queue has a count of units above this bit, and a group or a count of them below.
  UNITS_SHIFT = 32,
};

Op *ragged_op_of(const Op *segmap) {
  FOR_EACH_OP (op, segmap->regions.at[0]) {
    if (op_is_segop(op) && op_has_flag(op, FLAG_RAGGED)) {
      return op;
    }
  }
  return NULL;
}

static bool is_from_prologue(const Ragged *ragged, const Value *value) {
  const Region *body = ragged->segmap->regions.at[0];
  const Op *op = value->op && value->op->parent == body ? value->op : NULL;
  while (op && op != ragged->inner) {
    op = op->next;
  }
  return value == body->parameters.at[0] || (op && value->op != op);
}

static void add_to_context(const Ragged *ragged, Context *context, Map *seen, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    Value *value = values.at[i];
    if (!is_from_prologue(ragged, value) || !set_add(seen, value)) {
      continue;
    }
    if (value_is_array(value)) {
      INVARIANT(seen->arena->trap, value->op->code == OP_VIEW);
      add_to_context(ragged, context, seen, value->op->operands);
      VECTOR_PUSH(seen->arena, &context->views, value->op);
    } else {
      VECTOR_PUSH(seen->arena, &context->scalars, value);
    }
  }
}

static void find_contexts(Ragged *ragged) {
  Arena *arena = ragged->host->arena;
  Map seen = {.arena = arena};
  Context *context = &ragged->of_segment;
  for (size_t i = 0; i < ragged->inner->regions.count; i++) {
    add_to_context(ragged, context, &seen, region_free_values(arena, ragged->inner->regions.at[i]));
  }
  ragged->of_elements = *context;
  for (const Op *op = ragged->inner->next; op; op = op->next) {
    add_to_context(ragged, context, &seen, op_free_values(arena, op));
  }
  add_to_context(ragged, context, &seen, ragged->segmap->regions.at[0]->yields);
}

static bool is_element_index(const Ragged *ragged, const Value *value) {
  const Op *inner = ragged->inner;
  return value == inner->regions.at[0]->parameters.at[0] ||
         (inner->code == OP_SEGSCAN && value == scan_last_region(inner)->parameters.at[0]);
}

// The value of the prologue to which the op adds the element's index, or null.
static Value *base_of(const Ragged *ragged, const Op *op) {
  for (size_t i = 0; op->code == OP_ADD && i < 2; i++) {
    if (is_element_index(ragged, op->operands.at[i]) &&
        is_from_prologue(ragged, op->operands.at[1 - i])) {
      return op->operands.at[1 - i];
    }
  }
  return NULL;
}

static bool note_base(Op *op, void *state) {
  Ragged *ragged = state;
  Value *base = base_of(ragged, op);
  if (base) {
    VECTOR_PUSH(ragged->host->arena, &ragged->bases, base);
  }
  return false;
}

static bool has_index_or_base(const Ragged *ragged, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    if (is_element_index(ragged, values.at[i]) || values_contain(ragged->bases, values.at[i])) {
      return true;
    }
  }
  return false;
}

static bool uses_them_apart(Op *op, void *state) {
  const Ragged *ragged = state;
  for (size_t i = 0; i < op->regions.count; i++) {
    if (has_index_or_base(ragged, op->regions.at[i]->yields)) {
      return true;
    }
  }
  return op != ragged->inner && !base_of(ragged, op) && has_index_or_base(ragged, op->operands);
}

static void find_bases(Ragged *ragged) {
  walk_op(ragged->inner, note_base, ragged);
  bool are_bases = !walk_op(ragged->inner, uses_them_apart, ragged);
  for (size_t i = 0; i < ragged->of_elements.views.count; i++) {
    are_bases = are_bases && !uses_them_apart(ragged->of_elements.views.at[i], ragged);
  }
  ragged->bases = are_bases ? ragged->bases : NO_VALUES;
}

static bool fits_shared_memory(const Ragged *ragged) {
  size_t item_bytes = 1 + tuple_bytes(ragged->inner->regions.at[0]->yields);
  size_t thread_bytes = table_bytes(ragged) + ragged->blocking.items * item_bytes;
  return ragged->blocking.threads * thread_bytes <= MAX_TILE_BYTES;
}

static void choose_unit(Ragged *ragged) {
  const Op *inner = ragged->inner;
  Blocking *blocking = &ragged->blocking;
  if (inner->code == OP_SEGMAP) {
    Values word = VALUES(literal_i32(ragged->host->builder, 0));
    *blocking = choose_blocking(ragged->host, word, word, 1);
  } else {
    *blocking =
        choose_blocking(ragged->host, op_group(inner, LABEL_INIT), inner->regions.at[0]->yields,
                        2 * region_weight(op_operator(inner)));
    blocking->items = blocking->items < MAX_ITEMS ? blocking->items : MAX_ITEMS;
  }
  blocking->threads =
      block_size(ragged->host) < MAX_THREADS ? block_size(ragged->host) : MAX_THREADS;
  while (!fits_shared_memory(ragged) && blocking->threads > WARP_SIZE) {
    blocking->threads /= 2;
  }
  while (!fits_shared_memory(ragged) && blocking->items > 1) {
    blocking->items--;
  }
  ragged->unit_size = (int64_t)(blocking->threads * blocking->items);
}

static Value *units_of(Builder *builder, Value *word) {
  return emit_immediate(builder, OP_SHR, word, UNITS_SHIFT);
}

static Value *groups_of(Builder *builder, Value *word) {
  return emit_immediate(builder, OP_AND, word, UINT32_MAX);
}

static Value *queue_word(Builder *builder, Value *units, Value *groups) {
  return emit_or(builder, emit_immediate(builder, OP_SHL, units, UNITS_SHIFT), groups);
}

static Value *queue_entry(Builder *builder, Value *queue, Value *position) {
  return emit_offset(builder, queue, emit_immediate(builder, OP_ADD, position, 1), SCALAR_I64);
}

// The queue's first word counts its units and its groups. One atomic takes the next of both, so the
// entries are in the order of their first units.
static void enqueue(Group *group, Value *queue) {
  Builder *builder = group->builder;
  place_segments(group, SCALAR_I64);
  Op *leader = first_thread_begin(group->kernel);
  Value *units =
      emit_divide_up(builder, group->end, literal_i64(builder, group->ragged->unit_size));
  Value *claimed = queue_word(builder, units, literal_i64(builder, 1));
  Value *before = emit_atomic(builder, queue, "add", claimed);
  Value *first_unit = units_of(builder, before);
  Value *entry = queue_word(builder, first_unit, kernel_block(group->kernel));
  emit_store(builder, queue_entry(builder, queue, groups_of(builder, before)), VALUES(entry));

  region_begin(builder, op_begin(builder, OP_ATTEMPT, NO_VALUES));
  emit_check(builder,
             emit_immediate(builder, OP_LE, emit_add(builder, first_unit, units), INT32_MAX),
             VALUES(literal_string(builder, "the nest has too many elements for one launch")));
  body_end(builder, NO_VALUES);
  if_end_void(builder, leader);
}

static Values with_outcome(const Group *group, bool is_done, Values totals) {
  return values_concat(group->kernel->device->arena, VALUES(literal_bool(group->builder, is_done)),
                       totals);
}

// Gives whether the group is done, and then the totals of a reduction.
static Values run_or_enqueue(Group *group, Value *queue) {
  Builder *builder = group->builder;
  place_segments(group, SCALAR_I32);
  Op *at_once =
      if_begin(builder, emit_immediate(builder, OP_LE, group->end, group->ragged->unit_size));
  Values totals = run_unit(group, literal_i64(builder, 0), NULL);
  if_else(builder, at_once, with_outcome(group, true, totals));
  enqueue(group, queue);
  totals = values_slice(group->combiner.neutral, 0, totals.count);
  return body_end(builder, with_outcome(group, false, totals));
}

static void launch_groups(const Ragged *ragged, Value *groups, Value *queue) {
  Kernel *kernel =
      kernel_begin(ragged->host, ragged->segmap, "ragged", ragged->blocking.threads, groups);
  Group group = group_begin(ragged, kernel, kernel_block(kernel));
  Op *by_threads = if_begin(group.builder, group_suits_threads(&group));
  if_else(group.builder, by_threads, with_outcome(&group, true, run_in_threads(&group)));
  Values outcome = body_end(group.builder, run_or_enqueue(&group, kernel_import(kernel, queue)));
  finish_segment(&group, outcome.at[0], values_drop(outcome, 1));
  kernel_launch(kernel);
}

// One thread finds the last entry that does not start after the ticket, and all get it.
static Value *find_entry(Kernel *kernel, Value *queue, Value *host_count, Value *ticket) {
  Builder *host = kernel->host->builder;
  Builder *builder = kernel->device->builder;
  Value *steps = kernel_import(kernel, log2_up(host, host_count));
  Value *found = emit_unary(builder, OP_SHARED, literal_i64(builder, sizeof(int64_t)));
  Op *leader = first_thread_begin(kernel);
  for_begin(builder, steps, VALUES(literal_i64(builder, 0), kernel_import(kernel, host_count)));
  Values range = loop_carried(builder->region);
  Value *middle = emit_immediate(builder, OP_SHR, emit_add(builder, range.at[0], range.at[1]), 1);
  Value *entry = emit_load(builder, queue_entry(builder, queue, middle), SCALAR_I64);
  Value *is_after = emit_binary(builder, OP_GT, units_of(builder, entry), ticket);
  Value *low = emit_select(builder, is_after, range.at[0], middle);
  low = body_end(builder, VALUES(low, emit_select(builder, is_after, middle, range.at[1]))).at[0];
  emit_store(builder, found,
             VALUES(emit_load(builder, queue_entry(builder, queue, low), SCALAR_I64)));
  if_end_void(builder, leader);
  emit(builder, OP_BARRIER, NO_VALUES);
  return emit_load(builder, found, SCALAR_I64);
}

// A segment is finished by the unit that has its last element, or if it has none, the one before.
static void launch_units(const Ragged *ragged, Value *queue, Value *counts) {
  Builder *host = ragged->host->builder;
  Kernel *kernel = kernel_begin(ragged->host, ragged->segmap, "ragged_long",
                                ragged->blocking.threads, units_of(host, counts));
  Builder *builder = kernel->device->builder;
  Value *ticket = ragged->inner->code == OP_SEGMAP ? emit(builder, OP_BLOCK_ID, NO_VALUES)
                                                   : take_ticket(kernel);
  Value *number = emit_cast(builder, ticket, SCALAR_I64);
  Value *entry = find_entry(kernel, kernel_import(kernel, queue), groups_of(host, counts), number);
  Group group = group_begin(ragged, kernel, groups_of(builder, entry));
  place_segments(&group, SCALAR_I64);
  Value *unit = emit_sub(builder, number, units_of(builder, entry));
  Values totals = run_unit(&group, unit, ticket);

  Value *last = emit_immediate(builder, OP_SUB, emit_add(builder, group.begin, group.length), 1);
  last = emit_immediate(builder, OP_MAX, last, 0);
  last = emit_sub(builder, last, emit_immediate(builder, OP_MUL, unit, ragged->unit_size));
  finish_segment(&group, emit_in_range(builder, last, literal_i64(builder, ragged->unit_size)),
                 totals);
  kernel_launch(kernel);
}

void lower_ragged(Lowering *host, Op *segmap) {
  Builder *builder = host->builder;
  Ragged ragged = {.host = host, .segmap = segmap, .inner = ragged_op_of(segmap)};
  INVARIANT(host->arena->trap, op_inputs(segmap).count == 1 && op_inputs(ragged.inner).count == 1 &&
                                   !values_contain_array(ragged.inner->results));
  const Region *combine = op_operator(ragged.inner);
  ragged.has_fixed_order =
      host->pass->settings->deterministic && combine && !operator_is_exact(combine);
  find_contexts(&ragged);
  find_bases(&ragged);
  choose_unit(&ragged);
  allocate_results(host, segmap->results);
  Value *groups = emit_divide_up(builder, lowered(host, segmap->operands.at[0]),
                                 literal_i64(builder, ragged.blocking.threads));
  Array queue = host_allocate(host, SCALAR_I64, VALUES(emit_immediate(builder, OP_ADD, groups, 1)));
  emit_with(builder, OP_WRITE, VALUES(queue.address), LABEL_VALUE, VALUES(literal_i64(builder, 0)));
  launch_groups(&ragged, groups, queue.address);
  launch_units(&ragged, queue.address,
               emit_typed(builder, OP_READ, VALUES(queue.address), SCALAR_I64));
  release_array(host, queue);
}
