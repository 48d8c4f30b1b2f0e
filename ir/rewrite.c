#include "ir/rewrite.h"

#include "ir/guards.h"

Rewriter rewriter_new(Builder *builder, Arena *scratch, RewriteHook hook, void *state) {
  return (Rewriter){.builder = builder,
                    .values.arena = scratch,
                    .tokens.arena = scratch,
                    .hook = hook,
                    .state = state};
}

Value *rewritten(const Rewriter *rewriter, Value *value) {
  Value *replacement = map_get(&rewriter->values, value);
  return replacement ? replacement : value;
}

Values rewritten_all(const Rewriter *rewriter, Values values) {
  Values replacements = values_copy(rewriter->values.arena, values);
  for (size_t i = 0; i < values.count; i++) {
    replacements.at[i] = rewritten(rewriter, values.at[i]);
  }
  return replacements;
}

void rewrite_bind(Rewriter *rewriter, Value *old, Value *replacement) {
  map_put(&rewriter->values, old, replacement);
  if (!replacement || value_rank(replacement) != value_rank(old)) {
    return;
  }
  for (size_t axis = 0; axis < value_rank(old); axis++) {
    if (value_owns_size(old, axis)) {
      map_put(&rewriter->values, value_size(old, axis), value_size(replacement, axis));
    }
  }
}

void rewrite_bind_all(Rewriter *rewriter, Values old, Values replacements) {
  INVARIANT(rewriter->builder->module->trap, old.count == replacements.count);
  for (size_t i = 0; i < old.count; i++) {
    rewrite_bind(rewriter, old.at[i], replacements.at[i]);
  }
}

Values rewritten_guards(const Rewriter *rewriter, Values guards) {
  Arena *arena = &rewriter->builder->module->arena;
  Values tokens = NO_VALUES;
  for (size_t i = 0; i < guards.count; i++) {
    const Values *found = NULL;
    for (const Rewriter *asked = rewriter; asked && !found; asked = asked->outer) {
      found = map_get(&asked->tokens, guards.at[i]);
    }
    tokens = guards_union(arena, tokens, found ? *found : values_slice(guards, i, 1));
  }
  return tokens;
}

void rewrite_bind_token(Rewriter *rewriter, const Op *old, Values tokens) {
  if (old->token) {
    Values *kept = ARENA_NEW(rewriter->tokens.arena, Values);
    *kept = values_copy(rewriter->tokens.arena, tokens);
    map_put(&rewriter->tokens, old->token, kept);
  }
}

// A token vouches for its op's guards too. Those that no new op has taken over are passed on.
void rewrite_bind_emitted(Rewriter *rewriter, const Op *old, const Op *previous) {
  if (!old->token) {
    return;
  }
  Builder *builder = rewriter->builder;
  Arena *arena = rewriter->tokens.arena;
  Values tokens = NO_VALUES;
  Values implied = NO_VALUES;
  Op *op = previous ? previous->next : builder->region->first;
  for (; op != builder->before; op = op->next) {
    if (op_can_fail(op)) {
      VECTOR_PUSH(arena, &tokens, op_token(op));
      values_append(arena, &implied, op->guards);
    }
  }
  for (size_t i = 0; i < builder->guards.count; i++) {
    if (!values_contain(implied, builder->guards.at[i])) {
      tokens = guards_union(arena, tokens, values_slice(builder->guards, i, 1));
    }
  }
  bool is_long = tokens.count > MAX_GUARDS && builder->region->function->level == LEVEL_SEGOP;
  rewrite_bind_token(rewriter, old, is_long ? VALUES(emit_join(builder, tokens)) : tokens);
}

// What replaces an op is safe if the op was plainly so, or if all of its guards have been proved.
static unsigned safety_flags(const Rewriter *rewriter, const Op *op) {
  unsigned flags = op->attributes.flags & (FLAG_UNCHECKED | FLAG_PROVED);
  if (!op_is_access_or_division(op)) {
    return flags;
  }
  bool is_proved = op->guards.count > 0 || !op_may_fault(op);
  return flags | (rewriter->inherited.is_unchecked ? FLAG_UNCHECKED : 0) |
         (is_proved ? FLAG_PROVED : 0);
}

static Values guards_for(const Rewriter *rewriter, const Op *op) {
  return guards_union(&rewriter->builder->module->arena, rewritten_guards(rewriter, op->guards),
                      rewriter->inherited.guards);
}

void rewrite_stand_in_for(Rewriter *rewriter, const Op *old) {
  Builder *builder = rewriter->builder;
  builder->attributes =
      (Attributes){.flags = (old->attributes.flags & FLAG_LOCATED) | safety_flags(rewriter, old),
                   .location = old->attributes.location};
  builder->guards = guards_for(rewriter, old);
}

void inherit_names(Values clones, Values originals) {
  for (size_t i = 0; i < clones.count; i++) {
    Value *clone = clones.at[i];
    clone->name = originals.at[i]->name;
    for (size_t axis = 0; axis < value_rank(clone); axis++) {
      if (value_owns_size(clone, axis)) {
        value_size(clone, axis)->name = value_size(originals.at[i], axis)->name;
      }
    }
  }
}

void inherit_owned_sizes(Module *module, Values parameters, Values originals) {
  for (size_t i = 0; i < parameters.count; i++) {
    size_t gained = value_rank(parameters.at[i]) - value_rank(originals.at[i]);
    for (size_t axis = 0; axis < value_rank(originals.at[i]); axis++) {
      if (value_owns_size(originals.at[i], axis) &&
          !value_owns_size(parameters.at[i], gained + axis)) {
        value_own_size(module, parameters.at[i], gained + axis);
      }
    }
  }
}

// Begins a clone that has no operands yet.
static Op *op_begin_like(Rewriter *rewriter, const Op *op) {
  Op *clone = op_begin(rewriter->builder, op->code, NO_VALUES);
  clone->attributes = op->attributes;
  clone->attributes.flags |= safety_flags(rewriter, op);
  clone->guards =
      guards_union(&rewriter->builder->module->arena, clone->guards, guards_for(rewriter, op));
  if (op->token) {
    op_token(clone)->name = op->token->name;
    rewrite_bind_token(rewriter, op, VALUES(clone->token));
  }
  clone->callee = op->callee;
  clone->places = op->places;
  return clone;
}

Op *clone_op_begin(Rewriter *rewriter, const Op *op) {
  Op *clone = op_begin_like(rewriter, op);
  clone->operands = values_copy(&rewriter->builder->module->arena, op->operands);
  for (size_t i = 0; i < op->operands.count; i++) {
    clone->operands.at[i] = rewritten(rewriter, op->operands.at[i]);
  }
  for (size_t i = 0; i <= MAX_LABELS; i++) {
    clone->group_ends[i] = op->group_ends[i];
  }
  return clone;
}

void inherit_parameters(Rewriter *rewriter, const Region *region) {
  Module *module = rewriter->builder->module;
  Values parameters = rewriter->builder->region->parameters;
  INVARIANT(module->trap, parameters.count == region->parameters.count);
  inherit_owned_sizes(module, parameters, region->parameters);
  inherit_names(parameters, region->parameters);
  rewrite_bind_all(rewriter, region->parameters, parameters);
}

Values clone_region_begin(Rewriter *rewriter, Op *clone, const Region *region) {
  Values parameters = region_begin(rewriter->builder, clone);
  inherit_parameters(rewriter, region);
  return parameters;
}

void clone_region(Rewriter *rewriter, Op *clone, const Region *region) {
  clone_region_begin(rewriter, clone, region);
  region_end(rewriter->builder, rewrite_ops(rewriter, region));
}

Op *clone_op(Rewriter *rewriter, Op *op) {
  Op *clone = clone_op_begin(rewriter, op);
  for (size_t i = 0; i < op->regions.count; i++) {
    clone_region(rewriter, clone, op->regions.at[i]);
  }
  Values results = op_end(rewriter->builder, clone);
  rewrite_bind_all(rewriter, op->results, results);
  inherit_names(results, op->results);
  return clone;
}

Values rebuild_control(Rewriter *rewriter, const Op *op, Values inits, RegionRebuilder rebuild,
                       void *state) {
  Builder *builder = rewriter->builder;
  Op *clone = op_begin_like(rewriter, op);
  op_add(builder->module, clone, LABEL_NONE,
         op->code == OP_WHILE ? inits : rewritten_all(rewriter, op_inputs(op)));
  if (op->code == OP_FOR) {
    op_add(builder->module, clone, LABEL_INIT, inits);
  }
  for (size_t i = 0; i < op->regions.count; i++) {
    const Region *old = op->regions.at[i];
    Values parameters = region_begin(builder, clone);
    if (op->code == OP_FOR) {
      parameters.at[0]->name = old->parameters.at[0]->name;
      rewrite_bind(rewriter, old->parameters.at[0], parameters.at[0]);
    }
    rebuild(state, old);
  }
  return op_end(builder, clone);
}

void rewrite_op(Rewriter *rewriter, Op *op) {
  Builder *builder = rewriter->builder;
  Attributes outer = builder->attributes;
  Values outer_guards = builder->guards;
  const Op *previous = builder_previous(builder);
  rewrite_stand_in_for(rewriter, op);
  if (rewriter->hook && rewriter->hook(rewriter, op)) {
    rewrite_bind_emitted(rewriter, op, previous);
  } else {
    clone_op(rewriter, op);
  }
  builder->attributes = outer;
  builder->guards = outer_guards;
}

Values rewrite_ops(Rewriter *rewriter, const Region *region) {
  FOR_EACH_OP (op, region) {
    rewrite_op(rewriter, op);
  }
  return rewritten_all(rewriter, region->yields);
}

Values inline_region(Rewriter *rewriter, const Region *region, Values arguments) {
  rewrite_bind_all(rewriter, region->parameters, arguments);
  return rewrite_ops(rewriter, region);
}

Inheritance rewrite_inherit(Rewriter *rewriter) {
  Inheritance outer = rewriter->inherited;
  rewriter->inherited.guards = rewriter->builder->guards;
  rewriter->inherited.is_unchecked |= rewriter->builder->attributes.flags & FLAG_UNCHECKED;
  return outer;
}

Values inline_region_guarded(Rewriter *rewriter, const Region *region, Values arguments) {
  Inheritance outer = rewrite_inherit(rewriter);
  Values yields = inline_region(rewriter, region, arguments);
  rewriter->inherited = outer;
  return yields;
}

// The old ops keep the body as their parent, so questions of scope about them stay right.
Region detach_body(Function *function) {
  Region old = *function->body;
  function->body->first = NULL;
  function->body->last = NULL;
  return old;
}

void rewrite_function(Module *module, Function *function, Arena *scratch, RewriteHook hook,
                      void *state) {
  Region old = detach_body(function);
  Builder builder = builder_at_end(module, function->body);
  builder.attributes.location = function->attributes.location;
  Rewriter rewriter = rewriter_new(&builder, scratch, hook, state);
  region_end(&builder, rewrite_ops(&rewriter, &old));
}
