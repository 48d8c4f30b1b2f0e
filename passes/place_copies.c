// Inserts the copies that let every update be in place. ir/analysis/copies.h finds them.
//
//   ys = update(xs; at: 0; value: 1)      own = #[for_update] copy(xs)
//   yield xs, ys                          ys = update(own; at: 0; value: 1)
//                                         yield xs, ys
#include "ir/analysis/copies.h"
#include "ir/builder.h"
#include "passes/passes.h"

static const char *const REASONS[] = {
    [COPY_OF_OVERLAPPING] = "its elements may share memory",
    [COPY_OF_OUTER] = "it comes from outside the code that repeats here",
    [COPY_OF_ARGUMENT] = "it is an argument (unless the caller donates it)",
    [COPY_OF_PARAMETER] = "it is a parameter of this region",
    [COPY_OF_WANTED] = "its old value is used afterwards",
    [COPY_OF_PART] = "it is a view of what is updated",
    [COPY_OF_CHOSEN] = "this arm keeps its old value",
    [COPY_OF_WRITTEN] = "it is written into the array that it is a view of",
};

static Value *emit_copy(Pass *pass, Builder *builder, Value *array, CopyReason reason) {
  pass_remark(pass, REMARK_MISSED, builder->attributes.location,
              "%s is copied for an update, since %s", array->name ? array->name : "an array",
              REASONS[reason]);
  builder->attributes.flags = FLAG_FOR_UPDATE;
  return emit_unary(builder, OP_COPY, array);
}

static void copy_for_use(Pass *pass, NeededCopy copy) {
  Builder builder = copy.before ? builder_before(pass->module, copy.before)
                                : builder_at_end(pass->module, copy.region);
  builder.attributes.location =
      (copy.before ? copy.before : copy.region->parent)->attributes.location;
  *copy.use = emit_copy(pass, &builder, *copy.use, copy.reason);
}

// Puts a copy in the view's place, and the view before it.
static void copy_part(Pass *pass, Value *view) {
  Op *op = view->op;
  Builder builder = builder_before(pass->module, op);
  builder.attributes = op->attributes;
  builder.guards = op->guards;
  Value *source = emit_view(&builder, op->operands.at[0], op_window(op));
  source->name = view->name;
  Op *copy = emit_copy(pass, &builder, source, COPY_OF_PART)->op;
  op_remove(op);
  copy->results.at[0] = view;
  view->op = copy;
}

void pass_place_copies(Pass *pass, Function *function) {
  NeededCopies copies =
      find_copies(pass->scratch, function->body, (CopyAssumptions){.is_final = true}).copies;
  for (size_t i = 0; i < copies.count; i++) {
    if (copies.at[i].use) {
      copy_for_use(pass, copies.at[i]);
    } else {
      copy_part(pass, copies.at[i].array);
    }
  }
}
