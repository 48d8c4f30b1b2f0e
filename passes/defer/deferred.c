// Finds the scalars that can stay on the device, in two searches. The first goes backwards from
// what the host must know: results, sizes, and the conditions of its branches. The second goes
// forwards from what the device computes, through all that the first did not reach. Because of
// loops, each is repeated until it finds nothing new.
#include "passes/defer/deferred.h"

#include "ir/walk.h"

typedef struct {
  Arena *arena;
  Map needed; // By the host.
  Map deferred;
} ScalarSearch;

bool directs_kernels(Op *op) {
  bool is_control = op->code == OP_IF || op_is_loop(op);
  return is_control && op_contains_kernel(op);
}

static void add_variables(Map *set, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    if (!value_is_constant(values.at[i])) {
      set_add(set, values.at[i]);
    }
  }
}

static bool is_not_scalar_code(const Op *op) {
  return !op_is_scalar_code(op);
}

// Whether the op only computes scalars and reads elements, so that one thread could run it in the
// host's place.
static bool is_scalar_code(Op *op) {
  return !op_holds(op, is_not_scalar_code);
}

// The host needs the sizes and counts inside a kernel, since they decide how it is launched.
static bool need_sizes(Op *op, void *needed) {
  if (op_is_segop(op) || op->code == OP_FOR || op->code == OP_TUNING) {
    add_variables(needed, op_inputs(op));
  } else if (op->code != OP_UPDATE && op->code != OP_WHILE && op->code != OP_ARRAY &&
             values_contain_array(op->results)) {
    add_variables(needed, op->operands);
  }
  return false;
}

static void need_for_kernel(ScalarSearch *search, Op *op) {
  add_variables(&search->needed, op->operands);
  walk_op(op, need_sizes, &search->needed);
  if (op_operator(op)) {
    add_variables(&search->needed, region_free_values(search->arena, op_operator(op)));
  }
  // One wait brings all of a reduction's totals.
  for (size_t i = 0; i < op->results.count; i++) {
    if (!value_is_array(op->results.at[i]) && set_has(&search->needed, op->results.at[i])) {
      add_variables(&search->needed, op->results);
    }
  }
}

// The values that one carried position goes through: its init, its yield, and then its parameters.
static Values carried_names(Arena *arena, const Op *loop, size_t position) {
  Values names = NO_VALUES;
  values_append(arena, &names,
                VALUES(loop_inits(loop).at[position], loop_body(loop)->yields.at[position]));
  for (size_t i = 0; i < loop->regions.count; i++) {
    VECTOR_PUSH(arena, &names, loop_carried(loop->regions.at[i]).at[position]);
  }
  return names;
}

static void need_in_region(ScalarSearch *search, const Region *region);

static void need_for_control(ScalarSearch *search, const Op *op) {
  add_variables(&search->needed, op->code == OP_WHILE ? op->regions.at[0]->yields : op_inputs(op));
  for (size_t i = 0; i < op->regions.count; i++) {
    for (size_t k = 0; op->code == OP_IF && k < op->results.count; k++) {
      if (!op_has_flag(op, FLAG_VERSIONS) || set_has(&search->needed, op->results.at[k])) {
        add_variables(&search->needed, values_slice(op->regions.at[i]->yields, k, 1));
      }
    }
    need_in_region(search, op->regions.at[i]);
  }
  for (size_t i = 0; op->code != OP_IF && i < op->results.count; i++) {
    Values names = carried_names(search->arena, op, i);
    if (set_has_any(&search->needed, values_drop(names, 2))) {
      add_variables(&search->needed, names);
    }
  }
}

static void need_in_region(ScalarSearch *search, const Region *region) {
  FOR_EACH_OP_REVERSE (op, region) {
    if (op_is_segop(op)) {
      need_for_kernel(search, op);
    } else if (directs_kernels(op)) {
      need_for_control(search, op);
    } else if (op->code != OP_UPDATE &&
               (!is_scalar_code(op) || set_has_any(&search->needed, op->results))) {
      add_variables(&search->needed, op_free_values(search->arena, op));
    }
  }
}

static void defer_scalars(ScalarSearch *search, Values values) {
  for (size_t i = 0; i < values.count; i++) {
    if (!value_is_array(values.at[i]) && !set_has(&search->needed, values.at[i])) {
      set_add(&search->deferred, values.at[i]);
    }
  }
}

static bool reads_device(Op *op, void *search) {
  const Map *deferred = &((ScalarSearch *)search)->deferred;
  bool reads = op->code == OP_INDEX || op_has_flag(op, FLAG_ON_DEVICE) ||
               set_has_any(deferred, op->operands);
  for (size_t i = 0; i < op->regions.count; i++) {
    reads = reads || set_has_any(deferred, op->regions.at[i]->yields);
  }
  return reads;
}

static void defer_in_region(ScalarSearch *search, const Region *region);

static void defer_in_control(ScalarSearch *search, const Op *op) {
  for (size_t i = 0; i < op->regions.count; i++) {
    defer_in_region(search, op->regions.at[i]);
  }
  // Which version runs must not decide whether the host waits.
  if (op_has_flag(op, FLAG_VERSIONS)) {
    defer_scalars(search, op->results);
  }
  for (size_t i = 0; op->code != OP_IF && i < op->results.count; i++) {
    Values names = carried_names(search->arena, op, i);
    if (set_has_any(&search->deferred, names)) {
      defer_scalars(search, values_drop(names, 2));
      defer_scalars(search, values_slice(op->results, i, 1));
    }
  }
}

static void defer_in_region(ScalarSearch *search, const Region *region) {
  FOR_EACH_OP (op, region) {
    if (directs_kernels(op)) {
      defer_in_control(search, op);
    } else if (op->code == OP_SEGREDUCE ||
               (is_scalar_code(op) && !set_has_any(&search->needed, op->results) &&
                walk_op(op, reads_device, search))) {
      defer_scalars(search, op->results);
    }
  }
}

Map find_deferred(Arena *arena, const Function *function) {
  ScalarSearch search = {arena, {.arena = arena}, {.arena = arena}};
  add_variables(&search.needed, function->body->yields);
  size_t known = 0;
  do {
    known = search.needed.count;
    need_in_region(&search, function->body);
  } while (search.needed.count > known);
  do {
    known = search.deferred.count;
    defer_in_region(&search, function->body);
  } while (search.deferred.count > known);
  return search.deferred;
}
