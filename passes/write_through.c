// Lets a kernel write its result straight into the window that an update would copy it to:
//
//   row = segmap(m) |j| { yield f(xs[i, j]) }          acc = open(xs)
//   ys = update_view(xs; start: i + 1, 0;        =>    segmap(m) |j| {
//                    value: row)                         contribute(acc; at: i + 1, j; f(xs[i, j]))
//                                                      }
//                                                      ys = close(acc)
//
// The kernel may read the array that it now writes, as long as no thread reads what another one
// writes. `place-copies` cannot tell that, and so comes first.
#include "ir/analysis/affine.h"
#include "ir/analysis/copies.h"
#include "ir/analysis/costs.h"
#include "ir/analysis/segops.h"
#include "ir/guards.h"
#include "ir/walk.h"
#include "kernels/common/reads.h"
#include "passes/common/dead.h"
#include "passes/common/positions.h"
#include "passes/passes.h"

// A kernel, and the updates that take its results. It comes to run in the place of the last.
typedef struct {
  Op *kernel;
  Ops updates;
} WindowProducer;

typedef struct {
  Pass *pass;
  Arena *arena;
  CopyAnalysis copies;
  AffineAnalysis affine;
  Map producers; // By the kernel, and by each update.
} ProducerSearch;

// Positions in the updated array.

static void add_scaled(Arena *arena, AffineForm *sum, AffineForm form, int64_t scale) {
  for (size_t i = 0; i < form.count; i++) {
    AffineTerm term = form.at[i];
    term.scale *= (uint64_t)scale;
    for (size_t k = 0; k < sum->count; k++) {
      if (sum->at[k].variable == term.variable && values_equal(sum->at[k].factors, term.factors)) {
        term.scale += sum->at[k].scale;
        sum->at[k] = sum->at[--sum->count];
        break;
      }
    }
    if (term.scale != 0) {
      VECTOR_PUSH(arena, sum, term);
    }
  }
}

static AffineForm *forms_of(const ProducerSearch *search, Values values) {
  AffineForm *forms = ARENA_ARRAY(search->arena, AffineForm, values.count);
  for (size_t i = 0; i < values.count; i++) {
    add_scaled(search->arena, &forms[i], affine_form(&search->affine, values.at[i]), 1);
  }
  return forms;
}

// The window's steps are literals.
static AffineForm *forms_behind(const ProducerSearch *search, Window window, const AffineForm *at) {
  AffineForm *position = forms_of(search, window.start);
  for (size_t k = 0; k < window.axes.count; k++) {
    add_scaled(search->arena, &position[value_integer(window.axes.at[k])], at[k],
               value_integer(window.step.at[k]));
  }
  return position;
}

static bool has_literal_steps(Window window) {
  for (size_t k = 0; k < window.step.count; k++) {
    if (window.step.at[k]->kind != VALUE_LITERAL) {
      return false;
    }
  }
  return true;
}

// Gives whether the difference is a literal, and then which.
static bool differ_by_literal(Arena *arena, AffineForm first, AffineForm second, int64_t *by) {
  AffineForm difference = {0};
  add_scaled(arena, &difference, first, 1);
  add_scaled(arena, &difference, second, -1);
  *by = difference.count > 0 ? (int64_t)difference.at[0].scale : 0;
  return difference.count == 0 || (difference.count == 1 && !difference.at[0].variable &&
                                   difference.at[0].factors.count == 0);
}

// Whether the kernel may write through.

typedef struct {
  const ProducerSearch *search;
  const Op *update;
  Values indices; // The kernel's.
} ReadSearch;

static int64_t step_along(Window window, size_t axis) {
  int64_t step = 0;
  for (size_t k = 0; k < window.axes.count; k++) {
    bool moves = value_is_integer(window.axes.at[k], (int64_t)axis) &&
                 !value_is_integer(window.shape.at[k], 1);
    step = moves ? value_integer(window.step.at[k]) : step;
  }
  return step;
}

// It is if it is outside the window along some axis. It also is if it agrees with the thread's own
// place along all axes that the window moves on, since it is then that place or outside.
static bool is_safe_position(const ReadSearch *reads, const AffineForm *position) {
  const ProducerSearch *search = reads->search;
  Window window = op_window(reads->update);
  const AffineForm *start = forms_of(search, window.start);
  const AffineForm *own = forms_behind(search, window, forms_of(search, reads->indices));
  bool agrees = true;
  for (size_t axis = 0; axis < window.start.count; axis++) {
    int64_t step = step_along(window, axis);
    int64_t by = 0;
    if (differ_by_literal(search->arena, position[axis], start[axis], &by) &&
        ((by < 0 && step >= 0) || (by > 0 && step <= 0))) {
      return true;
    }
    agrees &=
        step == 0 || (differ_by_literal(search->arena, position[axis], own[axis], &by) && by == 0);
  }
  return agrees;
}

static bool is_safe_read(const ReadSearch *reads, const Op *read) {
  const AffineForm *position = forms_of(reads->search, op_group(read, LABEL_AT));
  for (const Value *array = read->operands.at[0]; array != reads->update->operands.at[0];
       array = array->op->operands.at[0]) {
    if (!value_defined_by(array, OP_VIEW) || !has_literal_steps(op_window(array->op))) {
      return false;
    }
    position = forms_behind(reads->search, op_window(array->op), position);
  }
  return is_safe_position(reads, position);
}

// Whether any of the values may share memory with the op's first operand.
static bool shows_destination(const ProducerSearch *search, const Op *update, Values values) {
  Values storages = storages_of(&search->copies, update->operands.at[0]);
  for (size_t i = 0; i < values.count; i++) {
    if (values_contain_any(storages_of(&search->copies, values.at[i]), storages)) {
      return true;
    }
  }
  return false;
}

static bool may_race(Op *op, void *state) {
  const ReadSearch *reads = state;
  for (size_t i = 0; i < op->regions.count; i++) {
    if (shows_destination(reads->search, reads->update, op->regions.at[i]->yields)) {
      return true;
    }
  }
  return op->code != OP_VIEW && shows_destination(reads->search, reads->update, op->operands) &&
         !(op->code == OP_INDEX && is_safe_read(reads, op));
}

static bool can_write_through(const ProducerSearch *search, const Op *kernel, const Op *update) {
  size_t rank = op_inputs(kernel).count;
  Window window = op_window(update);
  if (window.shape.count != rank || !has_literal_steps(window) || !window_is_one_to_one(window)) {
    return false;
  }
  // A scan that read through views of its own would lose its vector loads.
  if (kernel->code == OP_SEGSCAN) {
    return !shows_destination(search, update, op_free_values(search->arena, kernel));
  }
  const Region *body = kernel->regions.at[0];
  return !shows_destination(search, update, body->yields) &&
         !walk_region(body, may_race, &(ReadSearch){search, update, body->parameters});
}

// Finding the producers.

// A launch that runs out of heap is repeated, and would then read what it has written. An
// accumulator's operator may read any array.
static bool is_plain_kernel(Arena *arena, const Op *op) {
  return (op->code == OP_SEGMAP || op->code == OP_SEGSCAN) && op->results.count > 0 &&
         !op_has_flag(op, FLAG_INTERLEAVED) && !op_holds(op, op_needs_own_kernel) &&
         !needs_scratch(op) &&
         find_access_pattern(arena, op->regions.at[0], op_inputs(op).count).across.count == 0;
}

static bool depends_on(const ProducerSearch *search, Values values,
                       const WindowProducer *producer) {
  for (size_t i = 0; i < values.count; i++) {
    const Op *source = values.at[i]->op;
    if (source && map_get(&search->producers, source) == producer) {
      return true;
    }
  }
  return false;
}

static bool takes_result(const ProducerSearch *search, const WindowProducer *producer,
                         const Op *op) {
  return op->code == OP_UPDATE_VIEW && op_value(op, LABEL_VALUE)->op == producer->kernel &&
         !depends_on(search, op_inputs(op), producer) &&
         can_write_through(search, producer->kernel, op);
}

// The copy of an argument is spared only if nothing reads that afterwards.
static bool can_move_past(const ProducerSearch *search, const WindowProducer *producer,
                          const Op *op) {
  bool is_harmless =
      op->code == OP_COPY
          ? !shows_destination(search, op, op_free_values(search->arena, producer->kernel))
          : opcode_is_scalar(op->code) || op_is_guard(op) || op->code == OP_VIEW;
  return is_harmless && !depends_on(search, op_free_values(search->arena, op), producer);
}

static void find_updates(ProducerSearch *search, Op *kernel) {
  WindowProducer *producer = ARENA_NEW(search->arena, WindowProducer);
  producer->kernel = kernel;
  map_put(&search->producers, kernel, producer);
  for (Op *op = kernel->next; op; op = op->next) {
    if (takes_result(search, producer, op)) {
      VECTOR_PUSH(search->arena, &producer->updates, op);
      map_put(&search->producers, op, producer);
    } else if (!can_move_past(search, producer, op)) {
      break;
    }
  }
  map_put(&search->producers, kernel, producer->updates.count > 0 ? producer : NULL);
}

// Returns whether there are any.
static bool find_producers(ProducerSearch *search, const Region *region) {
  bool has_any = false;
  FOR_EACH_OP (op, region) {
    for (size_t i = 0; (op->code == OP_IF || op_is_loop(op)) && i < op->regions.count; i++) {
      has_any |= find_producers(search, op->regions.at[i]);
    }
    if (is_plain_kernel(search->arena, op)) {
      find_updates(search, op);
      has_any |= map_get(&search->producers, op) != NULL;
    }
  }
  return has_any;
}

// Rewriting.

static bool is_view_of(const Value *view, const Value *array) {
  while (view != array && value_defined_by(view, OP_VIEW)) {
    view = view->op->operands.at[0];
  }
  return view == array;
}

static Value *emit_view_again(Rewriter *rewriter, Value *view, Value *array) {
  if (view == array) {
    return rewritten(rewriter, array);
  }
  Value *behind = emit_view_again(rewriter, view->op->operands.at[0], array);
  Op *clone = clone_op_begin(rewriter, view->op);
  clone->operands.at[0] = behind;
  return op_end(rewriter->builder, clone).at[0];
}

// A kernel must see which of its arrays it also writes, so it takes their views for itself.
static Values rewrite_with_own_views(Rewriter *rewriter, const WindowProducer *producer,
                                     const Region *region) {
  Values used = region_free_values(rewriter->values.arena, region);
  Values outside = rewritten_all(rewriter, used);
  Values inside = rewritten_all(rewriter, used);
  for (size_t i = 0; i < used.count; i++) {
    for (size_t k = 0; k < producer->updates.count; k++) {
      Value *destination = producer->updates.at[k]->operands.at[0];
      if (is_view_of(used.at[i], destination)) {
        inside.at[i] = emit_view_again(rewriter, used.at[i], destination);
      }
    }
  }
  rewrite_bind_all(rewriter, used, inside);
  Values yields = rewrite_ops(rewriter, region);
  rewrite_bind_all(rewriter, used, outside);
  return yields;
}

static void contribute_yields(Rewriter *rewriter, const WindowProducer *producer,
                              Values accumulators, Values yields) {
  Builder *builder = rewriter->builder;
  Values indices = values_slice(builder->region->parameters, 0, op_inputs(producer->kernel).count);
  for (size_t i = 0; i < accumulators.count; i++) {
    const Op *update = producer->updates.at[i];
    Window window = op_window(update);
    window.start = rewritten_all(rewriter, window.start);
    emit_contribute(builder, accumulators.at[i],
                    position_behind_window(builder_arithmetic(builder), window, indices),
                    values_slice(yields, op_value(update, LABEL_VALUE)->position, 1));
  }
}

// A contribution is in range or ignored, so it needs none of the update's guards.
static void emit_producer(Rewriter *rewriter, const WindowProducer *producer) {
  Builder *builder = rewriter->builder;
  const Op *kernel = producer->kernel;
  rewrite_stand_in_for(rewriter, kernel);
  Values accumulators = NO_VALUES;
  for (size_t i = 0; i < producer->updates.count; i++) {
    Value *array = rewritten(rewriter, producer->updates.at[i]->operands.at[0]);
    VECTOR_PUSH(rewriter->values.arena, &accumulators,
                emit_open(builder, VALUES(array), value_rank(array)));
    accumulators.at[i]->op->attributes.flags |= FLAG_DISJOINT;
  }
  Op *clone = clone_op_begin(rewriter, kernel);
  for (size_t i = 0; i < kernel->regions.count; i++) {
    clone_region_begin(rewriter, clone, kernel->regions.at[i]);
    Values yields = rewrite_with_own_views(rewriter, producer, kernel->regions.at[i]);
    if (i + 1 == kernel->regions.count) {
      contribute_yields(rewriter, producer, accumulators, yields);
    }
    region_end(builder, yields);
  }
  rewrite_bind_all(rewriter, kernel->results, op_end(builder, clone));
  for (size_t i = 0; i < accumulators.count; i++) {
    rewrite_bind_all(rewriter, producer->updates.at[i]->results,
                     emit_close(builder, accumulators.at[i]));
  }
}

// The last update stands for them all, and for the kernel.
static bool rewrite_producer(Rewriter *rewriter, Op *op) {
  const ProducerSearch *search = rewriter->state;
  const WindowProducer *producer = map_get(&search->producers, op);
  if (producer && op == producer->updates.at[producer->updates.count - 1]) {
    emit_producer(rewriter, producer);
    pass_remark(search->pass, REMARK_DONE, producer->kernel->attributes.location,
                "%s writes its result straight into the array that it updates",
                source_name(producer->kernel));
  }
  return producer != NULL;
}

static bool is_window_update_on_host(const Op *op) {
  return op->code == OP_UPDATE_VIEW && op_value(op, LABEL_VALUE)->op &&
         op_is_segop(op_value(op, LABEL_VALUE)->op) && !op_is_in_thread(op);
}

void pass_write_through(Pass *pass, Function *function) {
  if (!region_holds(function->body, is_window_update_on_host)) {
    return;
  }
  Arena *arena = pass->scratch;
  ProducerSearch search = {pass,
                           arena,
                           find_copies(arena, function->body, (CopyAssumptions){.is_final = true}),
                           affine_analyse(arena, function->body),
                           {.arena = arena}};
  // What shares memory is known only if no copy is missing.
  if (search.copies.copies.count == 0 && find_producers(&search, function->body)) {
    rewrite_function(pass->module, function, arena, rewrite_producer, &search);
    remove_dead_code(function, arena);
  }
}
