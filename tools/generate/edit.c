#include "tools/generate/edit.h"

#include "ir/print.h"
#include "ir/rewrite.h"
#include "ir/walk.h"

typedef struct {
  const Program *program;
  size_t position;
  EditKind kind;
  Arena *arena;
  Module module;
  Function *entry;
  Op *target;
  Edited edited;
} Edit;

static _Noreturn void decline(Edit *edit) {
  trap_raise(edit->module.trap, STATUS_REJECTED, NOWHERE, "the edit does not apply");
}

// Sizes that the result owns become 1.
static Type replacement_type(Rewriter *rewriter, const Value *result) {
  Type type = {result->type.scalar, rewritten_all(rewriter, result->type.sizes)};
  type.sizes = values_copy(&rewriter->builder->module->arena, type.sizes);
  for (size_t axis = 0; axis < type.sizes.count; axis++) {
    if (value_is_inside_op(type.sizes.at[axis], result->op) || value_owns_size(result, axis)) {
      type.sizes.at[axis] = literal_i64(rewriter->builder, 1);
    }
  }
  return type;
}

static Value *emit_repeated(Builder *builder, Value *row, Values sizes) {
  return sizes.count > 0 ? emit_with(builder, OP_FULL, VALUES(row), LABEL_SHAPE, sizes) : row;
}

static Value *emit_constant(Builder *builder, Type type, int64_t integer) {
  Value *scalar = emit_cast(builder, literal_i64(builder, integer), type.scalar);
  return emit_repeated(builder, scalar, type.sizes);
}

static bool is_given_size(const Edit *edit, const Value *size) {
  const Value *holder = value_binder(size);
  return size->kind == VALUE_LITERAL ||
         (holder->region == edit->entry->body && holder->position < SIZE_COUNT);
}

static Value *new_parameter(Edit *edit, Builder *builder, Type type) {
  for (size_t axis = 0; axis < type.sizes.count; axis++) {
    if (!is_given_size(edit, type.sizes.at[axis])) {
      decline(edit);
    }
  }
  // The elements of a wide program's arrays are too many to print.
  if (edit->target->parent->function != edit->entry || edit->program->is_wide) {
    decline(edit);
  }
  Value *parameter = function_add_parameter(builder, edit->entry, type);
  parameter->name = arena_format(&edit->module.arena, "p%u", parameter->id);
  return parameter;
}

static Value *similar_operand(Edit *edit, const Value *result) {
  Values operands = edit->target->operands;
  for (size_t i = 0; i < operands.count; i++) {
    Value *operand = operands.at[edit->kind == EDIT_FIRST_OPERAND ? i : operands.count - 1 - i];
    if (!value_is_constant(operand) && operand->type.scalar == result->type.scalar &&
        value_rank(operand) == value_rank(result)) {
      return operand;
    }
  }
  decline(edit);
}

static void replace_results(Edit *edit, Rewriter *rewriter) {
  Values results = edit->target->results;
  for (size_t i = 0; i < results.count; i++) {
    Type type = replacement_type(rewriter, results.at[i]);
    Value *replacement = NULL;
    if (edit->kind == EDIT_PARAMETER) {
      replacement = new_parameter(edit, rewriter->builder, type);
    } else if (edit->kind >= EDIT_FIRST_OPERAND && i == 0) {
      replacement = rewritten(rewriter, similar_operand(edit, results.at[i]));
    } else {
      replacement = emit_constant(rewriter->builder, type, edit->kind == EDIT_ONE);
    }
    rewrite_bind(rewriter, results.at[i], replacement);
  }
}

// Replaces a map by one run of its body, on the first rows, whose results are repeated.
static void run_map_once(Edit *edit, Rewriter *rewriter, Values inputs) {
  Builder *builder = rewriter->builder;
  Values rows = NO_VALUES;
  for (size_t i = 0; i < inputs.count; i++) {
    Value *row = emit_with(builder, OP_INDEX, values_slice(inputs, i, 1), LABEL_AT,
                           VALUES(literal_i64(builder, 0)));
    VECTOR_PUSH(&edit->module.arena, &rows, row);
  }
  Values yields = inline_region(rewriter, edit->target->regions.at[0], rows);
  for (size_t i = 0; i < yields.count; i++) {
    Value *array = emit_repeated(builder, yields.at[i], VALUES(value_size(inputs.at[0], 0)));
    rewrite_bind(rewriter, edit->target->results.at[i], array);
  }
}

static void run_region_once(Edit *edit, Rewriter *rewriter) {
  const Op *op = edit->target;
  Values arguments = values_copy(&edit->module.arena, rewritten_all(rewriter, op->operands));
  const Region *region = NULL;
  if (op->code == OP_IF || op->code == OP_MATCH) {
    region = op->regions.at[edit->kind == EDIT_FIRST_REGION ? 0 : op->regions.count - 1];
    arguments = NO_VALUES;
  } else if (op->code == OP_FOR) {
    region = loop_body(op);
    arguments.at[0] = literal_integer(rewriter->builder, arguments.at[0]->type.scalar, 0);
  } else if (op->code == OP_WHILE || op->callee) {
    region = op->callee ? op->callee->body : loop_body(op);
  } else if (op->code == OP_MAP) {
    run_map_once(edit, rewriter, arguments);
    return;
  } else {
    decline(edit);
  }
  rewrite_bind_all(rewriter, op->results, inline_region(rewriter, region, arguments));
}

static bool replace_target(Rewriter *rewriter, Op *op) {
  Edit *edit = rewriter->state;
  if (op != edit->target) {
    return false;
  }
  if (edit->kind >= EDIT_FIRST_REGION) {
    run_region_once(edit, rewriter);
  } else {
    replace_results(edit, rewriter);
  }
  return true;
}

static void change_results(Edit *edit) {
  Values results = NO_VALUES;
  Values old = edit->entry->body->yields;
  for (size_t i = 0; i < old.count; i++) {
    if (old.at[i]->op != edit->target) {
      VECTOR_PUSH(&edit->module.arena, &results, old.at[i]);
    }
  }
  results = edit->kind == EDIT_RETURN ? edit->target->results : results;
  if (edit->target->parent != edit->entry->body || results.count == 0) {
    decline(edit);
  }
  Builder builder = builder_at_end(&edit->module, edit->entry->body);
  declare_results(&builder, edit->entry, results);
}

static void mark_used(Map *used, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    set_add(used, value_binder(values.at[i]));
  }
}

static bool is_needed(const Map *used, Op *op) {
  for (size_t i = 0; i < op->results.count; i++) {
    if (set_has(used, op->results.at[i])) {
      return true;
    }
  }
  return op_contains_trait(op, TRAIT_EFFECT);
}

static void remove_unused_ops(Map *used, Region *region) {
  mark_used(used, region->yields);
  FOR_EACH_OP_REVERSE (op, region) {
    if (!is_needed(used, op)) {
      op_remove(op);
      continue;
    }
    mark_used(used, op->operands);
    for (size_t i = 0; i < op->regions.count; i++) {
      remove_unused_ops(used, op->regions.at[i]);
    }
    if (op->callee && set_add(used, op->callee)) {
      remove_unused_ops(used, op->callee->body);
    }
  }
}

static void remove_unused(Module *module, Function *entry) {
  Map used = {.arena = &module->arena};
  set_add(&used, entry);
  remove_unused_ops(&used, entry->body);
  size_t kept = 0;
  for (size_t i = 0; i < module->functions.count; i++) {
    if (set_has(&used, module->functions.at[i])) {
      module->functions.at[kept++] = module->functions.at[i];
    }
  }
  module->functions.count = kept;
  Values *parameters = &entry->body->parameters;
  kept = SIZE_COUNT;
  for (size_t i = SIZE_COUNT; i < parameters->count; i++) {
    if (set_has(&used, parameters->at[i])) {
      parameters->at[i]->position = kept;
      parameters->at[kept++] = parameters->at[i];
    }
  }
  parameters->count = kept;
}

typedef struct {
  Arena *arena;
  Ops ops;
} OpListing;

// Outer ops come before those inside them, and later ones before what they use.
static void list_ops(OpListing *listing, const Region *region) {
  FOR_EACH_OP_REVERSE (op, region) {
    VECTOR_PUSH(listing->arena, &listing->ops, op);
    for (size_t i = 0; i < op->regions.count; i++) {
      list_ops(listing, op->regions.at[i]);
    }
  }
}

static Ops all_ops(Module *module) {
  OpListing listing = {.arena = &module->arena};
  for (size_t i = 0; i < module->functions.count; i++) {
    list_ops(&listing, module->functions.at[i]->body);
  }
  return listing.ops;
}

static void apply_edit(void *data) {
  Edit *edit = data;
  Module *module = &edit->module;
  edit->entry = program_parse(edit->program, module);
  Ops ops = all_ops(module);
  edit->edited.op_count = ops.count;
  if (edit->position >= ops.count) {
    decline(edit);
  }
  edit->target = ops.at[edit->position];
  if (edit->kind <= EDIT_UNRETURN) {
    change_results(edit);
  } else if (edit->target->attributes.hints) {
    decline(edit);
  } else {
    rewrite_function(module, edit->target->parent->function, &module->arena, replace_target, edit);
  }
  remove_unused(module, edit->entry);
  Text text = {.arena = edit->arena};
  print_module(&text, module);
  edit->edited = (Edited){text_string(&text), all_ops(module).count};
}

Edited program_edit(Arena *arena, const Program *program, size_t position, EditKind kind) {
  Edit edit = {.program = program, .position = position, .kind = kind, .arena = arena};
  module_init(&edit.module, arena->trap);
  trap_run(arena->trap, apply_edit, &edit);
  module_free(&edit.module);
  return edit.edited;
}
