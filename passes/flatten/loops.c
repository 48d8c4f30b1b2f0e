// Runs a loop of the nest on the host, with kernels inside for all segments that are still in it.
//
//   running = all segments;  state = what each starts with
//   while (any are running) {
//     state = where each thread gets by taking small steps alone; see small_steps.c
//     going = filter(running) { its condition holds, or its count is not reached }
//     if (some are not going) write their state to the loop's results
//     state = the body, for those that are going;  running = going
//   }
//
// So a segment that has left costs nothing more. No array moves when others leave: the state has
// each carried array in a flat one, and for each segment the end of its stretch there.
//
// If all segments have one count, none leaves early, and the last state is the loop's results.
#include "passes/flatten/flatten.h"

#include "ir/guards.h"
#include "passes/common/filters.h"

// The state is a list of the host's arrays. A carried scalar has one, with an element for each
// segment. A carried array has the flat array, the ends, and one for each size that may change.

// Values whose types say which sizes may change.
static Values state_model(const Op *loop) {
  return loop_carried(loop->regions.at[0]);
}

static bool has_owned_size(const Flattener *flattener, Value *value) {
  return with_owned_sizes(flattener->arena, VALUES(value)).count > 1;
}

static Value *as_flat(Builder *builder, Home home) {
  if (home.ends) {
    return home.array;
  }
  Value *size = emit_product(builder, home.array->type.sizes);
  return emit_with(builder, OP_RESHAPE, VALUES(home.array), LABEL_SHAPE, VALUES(size));
}

// A run of neighbours in a stored vector is kept where that is. Any other array is its own holder.
static Value *holder_of(const Flattener *flattener, Value *array) {
  const Op *view = value_defined_by(array, OP_VIEW);
  Value *base = view ? view->operands.at[0] : NULL;
  bool is_run = base && value_rank(base) == 1 && value_rank(array) == 1 &&
                value_is_integer(op_value(view, LABEL_STEP), 1);
  return is_run && home_of(flattener, base) && !home_of(flattener, array) ? base : array;
}

// Whether the state can have the ends of the array's home as they are.
static bool keeps_ends(const Flattener *flattener, Home home, Value *array) {
  return home.ends && home.segments == flattener->segments && holder_of(flattener, array) == array;
}

static Value *emit_end_of_part(const Flattener *flattener, Home home, Value *array) {
  Builder *builder = flattener->builder;
  NestPoint *point = flattener->point;
  const Value *holder = holder_of(flattener, array);
  HomePart part = part_of(flattener, home, point_values(point, holder->type.sizes));
  Value *start =
      part.row ? emit_mul(builder, part.row, emit_product(builder, part.sizes)) : part.start;
  if (holder != array) {
    start = emit_add(builder, start, point_value(point, op_value(array->op, LABEL_START)));
  }
  return emit_add(builder, start, emit_product(builder, point_values(point, array->type.sizes)));
}

// The homes of the arrays among the values, with copies of those that have none. The pending batch
// ends at position `end`.
static Home *find_homes(Flattener *flattener, Values old, size_t end) {
  Home *homes = ARENA_ARRAY(flattener->arena, Home, old.count);
  for (size_t i = 0; i < old.count; i++) {
    if (value_is_array(old.at[i]) && !home_of(flattener, holder_of(flattener, old.at[i]))) {
      emit_batch(flattener, end);
    }
  }
  for (size_t i = 0; i < old.count; i++) {
    Value *array = old.at[i];
    if (value_is_array(array)) {
      const Home *home = home_of(flattener, holder_of(flattener, array));
      homes[i] = home ? *home : emit_stored_copy(flattener, array, array->type);
    }
  }
  return homes;
}

// Makes a state of the loop's inits, or of its body's yields.
static Values store_state(Flattener *flattener, const Op *loop, bool is_first) {
  Arena *arena = flattener->arena;
  Values model = state_model(loop);
  Values old = is_first ? loop_inits(loop) : loop_body(loop)->yields;
  size_t end = is_first ? position_before(flattener, loop)
                        : region_plan(flattener->plan, loop_body(loop))->op_count;
  const Home *homes = find_homes(flattener, old, end);
  Values state = NO_VALUES; // Null for what the kernel gives.
  for (size_t i = 0; i < old.count; i++) {
    if (value_is_array(old.at[i])) {
      bool has_own_ends = keeps_ends(flattener, homes[i], old.at[i]);
      VECTOR_PUSH(arena, &state, as_flat(flattener->builder, homes[i]));
      VECTOR_PUSH(arena, &state, has_own_ends ? homes[i].ends : NULL);
    }
    size_t scalars = with_owned_sizes(arena, values_slice(model, i, 1)).count;
    values_append(arena, &state, values_repeat(arena, NULL, scalars - value_is_array(old.at[i])));
  }

  batch_begin(flattener);
  Values wanted = NO_VALUES;
  for (size_t i = 0; i < old.count; i++) {
    if (!value_is_array(old.at[i])) {
      VECTOR_PUSH(arena, &wanted, old.at[i]);
    } else if (!keeps_ends(flattener, homes[i], old.at[i])) {
      VECTOR_PUSH(arena, &wanted, emit_end_of_part(flattener, homes[i], old.at[i]));
    }
    for (size_t axis = 0; axis < value_rank(old.at[i]); axis++) {
      if (value_owns_size(model.at[i], axis)) {
        VECTOR_PUSH(arena, &wanted, value_size(old.at[i], axis));
      }
    }
  }
  Values arrays = batch_end(flattener, is_first ? end : SIZE_MAX, wanted);
  for (size_t i = 0; i < state.count; i++) {
    state.at[i] = state.at[i] ? state.at[i] : values_take(&arrays, 1).at[0];
  }
  return state;
}

// Gives homes in a state to the parameters of one of the loop's regions, or to its results.
static void load_state(Flattener *flattener, const Op *loop, Values old, Values state) {
  Values model = state_model(loop);
  for (size_t i = 0; i < old.count; i++) {
    Home home = {values_take(&state, 1).at[0], NULL, flattener->segments};
    home.ends = value_is_array(old.at[i]) ? values_take(&state, 1).at[0] : NULL;
    set_home(flattener, old.at[i], home);
    // New arrays of the same sizes can lie as this one does, which saves a scan and a wait.
    if (old.at[i]->kind == VALUE_PARAMETER && has_owned_size(flattener, old.at[i])) {
      FlatLayout layout = {old.at[i]->type.sizes, home.ends, value_size(home.array, 0),
                           home.segments, true};
      VECTOR_PUSH(flattener->arena, &flattener->layouts, layout);
    }
    for (size_t axis = 0; axis < value_rank(old.at[i]); axis++) {
      Values sizes = values_take(&state, value_owns_size(model.at[i], axis));
      if (value_owns_size(old.at[i], axis)) {
        set_regular_homes(flattener, VALUES(value_size(old.at[i], axis)), sizes);
      }
    }
  }
}

// Gives the next state.
static Values run_body(Flattener *flattener, const Op *loop) {
  emit_flattened_ops(flattener, loop_body(loop));
  return store_state(flattener, loop, false);
}

// Lets the host's loop change the size of each of its arrays that has another size than `kept`.
static Values let_sizes_change(const Builder *builder, const Value *kept) {
  Values carried = loop_carried(builder->region);
  for (size_t i = 0; i < carried.count; i++) {
    if (value_is_array(carried.at[i]) && value_size(carried.at[i], 0) != kept) {
      value_own_size(builder->module, carried.at[i], 0);
    }
  }
  return carried;
}

// A loop of one count.

static void run_in_step(Flattener *flattener, const Op *loop) {
  Builder *builder = flattener->builder;
  Values state = store_state(flattener, loop, true);
  rely_as_host(flattener, loop);
  Value *count = loop->operands.at[0];
  Value *has_segments = emit_immediate(builder, OP_GT, flattener->segments->count, 0);
  count = emit_select(builder, has_segments, count, literal_zeros(builder, VALUES(count)).at[0]);
  for_begin(builder, count, state);
  const Region *body = loop_body(loop);
  bool has_arrays = values_contain_array(loop->results);
  state = let_sizes_change(builder, has_arrays ? NULL : flattener->segments->count);
  rewrite_bind(&flattener->host, body->parameters.at[0], builder->region->parameters.at[0]);
  size_t layout_count = flattener->layouts.count;
  load_state(flattener, loop, loop_carried(body), state);
  load_state(flattener, loop, loop->results, body_end(builder, run_body(flattener, loop)));
  flattener->layouts.count = layout_count;
}

// A loop that segments leave one by one.

// A result whose size is known only when its segment leaves is appended to a *pile*: a flat array
// that doubles when it is full, and the number of its elements that are taken.
enum {
  PILE_ARRAY,
  PILE_TAKEN,
  PILE_WORDS
};

// What the host's loop carries before its piles and its state.
enum {
  HEAD_COUNT,     // Of the running segments.
  HEAD_POSITIONS, // Their numbers among all that reached the loop.
  HEAD_COUNTER,
  HEAD_WORDS
};

typedef struct {
  Flattener *flattener;
  Builder *builder;
  const Op *op;
  const Segments *outer; // Those that reach the loop.
  Value *counter;
} UnevenLoop;

// Such a result may be wanted only for its sizes, and then gets no home.
static bool goes_to_pile(const UnevenLoop *loop, Value *result) {
  const Distribution *plan = loop->flattener->plan;
  Values needed =
      results_needed_after(plan, (Ops){&result->op, 1, 0}, op_plan(plan, loop->op)->position);
  return has_owned_size(loop->flattener, result) && values_contain(needed, result);
}

// Opens a home for each result and each size that it owns, and gives the empty piles. Until the
// loop ends, the home of a result that goes to a pile has only its ends.
static Values open_results(const UnevenLoop *loop) {
  Flattener *flattener = loop->flattener;
  Value *zero = literal_i64(loop->builder, 0);
  Values piles = NO_VALUES;
  for (size_t i = 0; i < loop->op->results.count; i++) {
    Value *result = loop->op->results.at[i];
    Values values = with_owned_sizes(flattener->arena, VALUES(result));
    values = values_drop(values, has_owned_size(flattener, result));
    if (goes_to_pile(loop, result)) {
      set_home(flattener, result, open_storage(flattener, scalar_type(SCALAR_I64)));
      Value *empty = emit_scratch(loop->builder, (Type){result->type.scalar, VALUES(zero)});
      values_append(flattener->arena, &piles, VALUES(empty, zero));
    }
    open_homes(flattener, loop->op, values);
  }
  return piles;
}

static void close_results(const UnevenLoop *loop, Values piles) {
  Flattener *flattener = loop->flattener;
  for (size_t i = 0; i < loop->op->results.count; i++) {
    Value *result = loop->op->results.at[i];
    Values values = with_owned_sizes(flattener->arena, VALUES(result));
    close_homes(flattener, values_drop(values, has_owned_size(flattener, result)));
    if (goes_to_pile(loop, result)) {
      Home ends = close_storage(flattener, *home_of(flattener, result));
      set_home(flattener, result,
               (Home){values_take(&piles, PILE_WORDS).at[PILE_ARRAY], ends.array, ends.segments});
    }
  }
}

// In a running segment's code: whether it takes another iteration.
static Value *emit_goes_on(const UnevenLoop *loop) {
  NestPoint *point = loop->flattener->point;
  if (loop->op->code == OP_WHILE) {
    return point_value(point, loop->op->regions.at[0]->yields.at[0]);
  }
  Value *count = point_value(point, loop->op->operands.at[0]);
  return emit_binary(loop->builder, OP_LT, loop->counter, count);
}

static Value *emit_leaves(const UnevenLoop *loop) {
  return emit_unary(loop->builder, OP_NOT, emit_goes_on(loop));
}

// In the code of a segment that leaves: writes a scalar to the open home of an old value.
static void write_scalar(const UnevenLoop *loop, const Value *old, Value *scalar) {
  HomePart part = part_of(loop->flattener, *home_of(loop->flattener, old), NO_VALUES);
  write_part(loop->flattener, part, NO_VALUES, scalar);
}

static void retire_scalars(const UnevenLoop *loop) {
  Values results = loop->op->results;
  Values carried = state_model(loop->op);
  Values from = NO_VALUES;
  Values to = NO_VALUES;
  for (size_t i = 0; i < results.count; i++) {
    if (!value_is_array(results.at[i])) {
      VECTOR_PUSH(loop->flattener->arena, &from, carried.at[i]);
      VECTOR_PUSH(loop->flattener->arena, &to, results.at[i]);
    }
    for (size_t axis = 0; axis < value_rank(results.at[i]); axis++) {
      if (value_owns_size(results.at[i], axis)) {
        VECTOR_PUSH(loop->flattener->arena, &from, value_size(carried.at[i], axis));
        VECTOR_PUSH(loop->flattener->arena, &to, value_size(results.at[i], axis));
      }
    }
  }
  if (to.count == 0) {
    return;
  }
  Values scalars = point_values(batch_begin(loop->flattener), from);
  Op *branch = if_begin(loop->builder, emit_leaves(loop));
  for (size_t i = 0; i < to.count; i++) {
    write_scalar(loop, to.at[i], scalars.at[i]);
  }
  if_end_void(loop->builder, branch);
  body_end(loop->builder, NO_VALUES);
}

static void retire_array(const UnevenLoop *loop, Value *carried, const Value *result) {
  Value *array = point_value(batch_begin(loop->flattener), carried);
  HomePart part = part_for(loop->flattener, result);
  copy_to_part(loop->flattener, part, array, emit_leaves(loop));
  body_end(loop->builder, NO_VALUES);
}

// The pile's array, or a larger one with the same elements, so that it has `needed` places.
static Value *make_room(Builder *builder, Values pile, Value *needed) {
  Value *array = pile.at[PILE_ARRAY];
  Op *branch = if_begin(builder, emit_binary(builder, OP_LE, needed, value_size(array, 0)));
  if_else(builder, branch, VALUES(array));
  Value *size = emit_binary(builder, OP_MAX, needed,
                            emit_add(builder, pile.at[PILE_TAKEN], pile.at[PILE_TAKEN]));
  Value *larger = open_new_array(builder, (Type){array->type.scalar, VALUES(size)});
  Values position = segmap_begin(builder, VALUES(pile.at[PILE_TAKEN]))->regions.at[0]->parameters;
  emit_contribute(builder, larger, position, VALUES(emit_index(builder, array, position)));
  body_end(builder, NO_VALUES);
  return body_end(builder, emit_close(builder, larger)).at[0];
}

// Gives the new pile.
static Values retire_to_pile(const UnevenLoop *loop, Value *carried, Value *result, Values pile) {
  Flattener *flattener = loop->flattener;
  Builder *builder = loop->builder;
  Value *count = flattener->segments->count;
  NestPoint *point = segment_begin(flattener, lengths_scan_begin(builder, count));
  Value *size = emit_product(builder, point_values(point, carried->type.sizes));
  size = emit_select(builder, emit_leaves(loop), size, literal_i64(builder, 0));
  Home added = {.ends = lengths_scan_end(builder, size), .segments = flattener->segments};
  Value *taken =
      emit_add(builder, pile.at[PILE_TAKEN], emit_length_before(builder, added.ends, count));
  added.array = emit_open(builder, VALUES(make_room(builder, pile, taken)), 1);
  added.array->op->attributes.flags |= FLAG_DISJOINT;

  Value *array = point_value(batch_begin(flattener), carried);
  HomePart part = part_of(flattener, added, array->type.sizes);
  part.start = emit_add(builder, part.start, pile.at[PILE_TAKEN]);
  Value *leaves = emit_leaves(loop);
  copy_to_part(flattener, part, array, leaves);
  Op *branch = if_begin(builder, leaves);
  write_scalar(loop, result, emit_add(builder, part.start, emit_product(builder, part.sizes)));
  if_end_void(builder, branch);
  body_end(builder, NO_VALUES);
  return values_copy(flattener->arena, VALUES(close_storage(flattener, added).array, taken));
}

// Writes the results of the segments that leave now, if there are any. Gives the new piles.
static Values retire(const UnevenLoop *loop, Value *going, Values piles) {
  Flattener *flattener = loop->flattener;
  Builder *builder = loop->builder;
  Op *branch = if_begin(builder, emit_binary(builder, OP_EQ, going, flattener->segments->count));
  if_else(builder, branch, piles);
  retire_scalars(loop);
  Values grown = NO_VALUES;
  for (size_t i = 0; i < loop->op->results.count; i++) {
    Value *result = loop->op->results.at[i];
    Value *carried = state_model(loop->op).at[i];
    if (goes_to_pile(loop, result)) {
      Values pile = values_take(&piles, PILE_WORDS);
      values_append(flattener->arena, &grown, retire_to_pile(loop, carried, result, pile));
    } else if (value_is_array(result) && !has_owned_size(flattener, result)) {
      retire_array(loop, carried, result);
    }
  }
  return body_end(builder, grown);
}

// Gives the running segments that go on, and sets `positions` to their numbers among all that
// reached the loop.
static const Segments *choose_going(const UnevenLoop *loop, Value **positions) {
  Flattener *flattener = loop->flattener;
  if (loop->op->code == OP_WHILE) {
    const Region *condition = loop->op->regions.at[0];
    emit_flattened_ops(flattener, condition);
    emit_batch(flattener, region_plan(flattener->plan, condition)->op_count);
  }
  segfilter_begin(loop->builder, flattener->segments->count, 2);
  Value *number = loop->builder->region->parameters.at[0];
  segment_begin(flattener, number);
  Values kept = body_end(
      loop->builder, VALUES(emit_goes_on(loop), number, segment_number(flattener, loop->outer)));
  Segments *going = ARENA_NEW(flattener->arena, Segments);
  *going = (Segments){.count = kept.at[0], .outer = flattener->segments, .positions = kept.at[1]};
  *positions = kept.at[2];
  return going;
}

// Gives what the host's loop carries into the next iteration.
static Values run_iteration(UnevenLoop *loop, Values carried, size_t pile_words) {
  Flattener *flattener = loop->flattener;
  Arena *arena = flattener->arena;
  const Op *op = loop->op;
  Values head = values_take(&carried, HEAD_WORDS);
  Values piles = values_take(&carried, pile_words);
  Segments *running = ARENA_NEW(arena, Segments);
  *running = (Segments){head.at[HEAD_COUNT], loop->outer, head.at[HEAD_POSITIONS]};
  flattener->segments = running;
  loop->counter = head.at[HEAD_COUNTER];
  if (op->code == OP_FOR) {
    rewrite_bind(&flattener->host, loop_body(op)->parameters.at[0], loop->counter);
  }
  load_state(flattener, op, state_model(op), carried);
  Values advanced = emit_small_steps(flattener, op);
  for (size_t i = op->code == OP_FOR; i < op->regions.count; i++) {
    load_state(flattener, op, loop_carried(op->regions.at[i]),
               advanced.count > 0 ? advanced : carried);
  }
  Value *positions = NULL;
  const Segments *going = choose_going(loop, &positions);
  piles = retire(loop, going->count, piles);
  flattener->segments = going;
  Values state = run_body(flattener, op);
  Value *next = emit_immediate(loop->builder, OP_ADD, loop->counter, 1);
  flattener->segments = loop->outer;
  return values_concat(arena, VALUES(going->count, positions, next),
                       values_concat(arena, piles, state));
}

static void run_unevenly(Flattener *flattener, const Op *op) {
  Builder *builder = flattener->builder;
  Arena *arena = flattener->arena;
  UnevenLoop loop = {flattener, builder, op, flattener->segments, NULL};
  Values state = store_state(flattener, op, true);
  rely_as_host(flattener, op);
  Values piles = open_results(&loop);
  Values numbers = segmap_begin(builder, VALUES(loop.outer->count))->regions.at[0]->parameters;
  Value *everyone = body_end(builder, numbers).at[0];
  Scalar counter = op->code == OP_FOR ? op->operands.at[0]->type.scalar : SCALAR_I64;
  Values head = VALUES(loop.outer->count, everyone, literal_integer(builder, counter, 0));

  size_t layout_count = flattener->layouts.count;
  Op *host_loop =
      op_begin(builder, OP_WHILE, values_concat(arena, head, values_concat(arena, piles, state)));
  region_begin(builder, host_loop);
  Value *running = let_sizes_change(builder, NULL).at[HEAD_COUNT];
  region_end(builder, VALUES(emit_immediate(builder, OP_GT, running, 0)));
  region_begin(builder, host_loop);
  Values last =
      body_end(builder, run_iteration(&loop, let_sizes_change(builder, NULL), piles.count));
  flattener->layouts.count = layout_count;
  close_results(&loop, values_drop(last, head.count));
}

void emit_host_loop(Flattener *flattener, Op *loop) {
  Values outer_guards = flattener->builder->guards;
  if (loop->code == OP_FOR && !value_is_inside_op(loop->operands.at[0], flattener->plan->root)) {
    run_in_step(flattener, loop);
  } else {
    run_unevenly(flattener, loop);
  }
  flattener->builder->guards = outer_guards;
}
