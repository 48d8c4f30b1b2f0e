// Ops, with their labels and regions.
#include "api/builder/step.h"

#include "ir/limits.h"
#include "support/spelling.h"

#include <string.h>

static Opcode find_opcode(heddle_builder *builder, const char *name) {
  Opcode code = OP_CALL;
  if (opcode_from_name(name, strlen(name), &code) && (opcode_info(code)->traits & IN_SOURCE)) {
    return code;
  }
  Spelling spelling = {.word = name};
  for (size_t i = 0; i < opcode_count(); i++) {
    if (opcode_info((Opcode)i)->traits & IN_SOURCE) {
      spelling_consider(&spelling, opcode_info((Opcode)i)->name);
    }
  }
  build_reject(builder, "unknown op '%s'%s", name, spelling_advice(&builder->arena, &spelling));
}

static Function *find_callee(const BuilderStep *step) {
  heddle_builder *builder = step->builder;
  require_list(step, step->inputs);
  Function *callee = step->count > 0 ? referent_of(builder, step->inputs[0]).function : NULL;
  if (!callee) {
    build_reject(builder, "the first input of a call must be a function");
  }
  if (callee == current_function(builder)) {
    build_reject(builder, "'%s' cannot call itself", callee->name);
  }
  return callee;
}

static void begin_op(void *data) {
  BuilderStep *step = data;
  heddle_builder *builder = step->builder;
  current_function(builder);
  Opcode code = find_opcode(builder, require_name(step, "the op's name"));
  if (builder->open.count == MAX_NESTING) {
    build_reject(builder, "code is nested more than %d deep", MAX_NESTING);
  }
  Function *callee = code == OP_CALL ? find_callee(step) : NULL;
  Op *op = op_begin(&builder->cursor, code, read_inputs(step, callee ? 1 : 0, data_value_of));
  op->callee = callee;
  VECTOR_PUSH(&builder->arena, &builder->open, (OpenOp){op, builder->cursor.attributes.flags});
  op->attributes = take_attributes(builder);
}

void heddle_build_begin(heddle_builder *builder, const char *op, const heddle_ref *inputs,
                        size_t count) {
  take_step(begin_op, (BuilderStep){builder, op, .inputs = inputs, .count = count});
}

// The op that was begun last in the innermost region and is not ended, or null.
static Op *open_op(const heddle_builder *builder) {
  Op *op = builder->open.count > 0 ? builder->open.at[builder->open.count - 1].op : NULL;
  return op && op->parent == builder->cursor.region ? op : NULL;
}

static Op *require_open_op(heddle_builder *builder) {
  Op *op = open_op(builder);
  if (op) {
    return op;
  }
  if (builder->open.count > 0) {
    build_reject(builder, "the region of %s has not yielded",
                 op_name(builder->cursor.region->parent));
  }
  build_reject(builder, "no op has been begun");
}

static Label find_label(heddle_builder *builder, const Op *op, const char *name) {
  const Label *labels = opcode_info(op->code)->labels;
  const char *names[MAX_LABELS];
  size_t count = 0;
  for (; !op->callee && count < MAX_LABELS && labels[count] != LABEL_NONE; count++) {
    names[count] = label_name(labels[count]);
    if (strcmp(names[count], name) == 0) {
      return labels[count];
    }
  }
  build_reject(builder, "%s has no label '%s'%s", op_name(op), name,
               count > 0 ? spelling_choices(&builder->arena, name, names, count) : "");
}

static void add_label(void *data) {
  BuilderStep *step = data;
  heddle_builder *builder = step->builder;
  Op *op = require_open_op(builder);
  Label label = find_label(builder, op, require_name(step, "the label"));
  if (op_value(op, label)) {
    build_reject(builder, "the label '%s' is given twice", step->name);
  }
  if (op->regions.count > 0) {
    build_reject(builder, "the label '%s' must come before the regions of %s", step->name,
                 op_name(op));
  }
  op_add(&builder->module, op, label, read_inputs(step, 0, any_value_of));
}

void heddle_build_label(heddle_builder *builder, const char *label, const heddle_ref *operands,
                        size_t count) {
  take_step(add_label, (BuilderStep){builder, label, .inputs = operands, .count = count});
}

// Any size may change between iterations. Those that do not are found when the function ends.
static void release_loop_sizes(heddle_builder *builder, Values parameters) {
  for (size_t i = 0; i < parameters.count; i++) {
    for (size_t axis = 0; axis < value_rank(parameters.at[i]); axis++) {
      value_own_size(&builder->module, parameters.at[i], axis);
      set_add(&builder->undecided_sizes, value_size(parameters.at[i], axis));
    }
  }
}

static void begin_region(void *data) {
  BuilderStep *step = data;
  heddle_builder *builder = step->builder;
  Op *op = require_open_op(builder);
  Values parameters = region_begin(&builder->cursor, op);
  if (op_is_loop(op)) {
    release_loop_sizes(builder, parameters);
  }
  write_outputs(step, op, parameters, "parameter");
}

void heddle_build_region(heddle_builder *builder, heddle_ref *parameters, size_t count) {
  take_step(begin_region, (BuilderStep){builder, .outputs = parameters, .count = count});
}

static void end_region(void *data) {
  BuilderStep *step = data;
  heddle_builder *builder = step->builder;
  Function *function = current_function(builder);
  if (open_op(builder)) {
    build_reject(builder, "%s has been begun and not ended", op_name(open_op(builder)));
  }
  bool is_body = builder->cursor.region == function->body;
  region_end(&builder->cursor, read_inputs(step, 0, data_value_of));
  if (is_body) {
    end_function(builder, function);
  }
}

void heddle_build_yield(heddle_builder *builder, const heddle_ref *values, size_t count) {
  take_step(end_region, (BuilderStep){builder, .inputs = values, .count = count});
}

static void end_op(void *data) {
  BuilderStep *step = data;
  heddle_builder *builder = step->builder;
  Op *op = require_open_op(builder);
  write_outputs(step, op, op_end(&builder->cursor, op), "result");
  restore_cover(builder, builder->open.at[--builder->open.count].outer_flags);
}

void heddle_build_end(heddle_builder *builder, heddle_ref *results, size_t count) {
  take_step(end_op, (BuilderStep){builder, .outputs = results, .count = count});
}

heddle_ref heddle_build_op(heddle_builder *builder, const char *op, const heddle_ref *inputs,
                           size_t count) {
  heddle_ref result = 0;
  heddle_build_begin(builder, op, inputs, count);
  heddle_build_end(builder, &result, 1);
  return result;
}
