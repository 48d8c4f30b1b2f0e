#include "passes/common/gathering.h"

#include "ir/walk.h"

Gathering gathering_new(const Aliases *aliases) {
  return (Gathering){aliases, .held.arena = aliases->arena, .deadline = NEVER};
}

bool gathering_holds(const Gathering *gathering, const Value *value) {
  const Op *op = value_binder(value)->op;
  return set_has(&gathering->held, value) || (op && set_has(&gathering->held, op));
}

bool depends_on_gathering(const Gathering *gathering, const Op *op) {
  Values used = op_free_values(gathering->held.arena, op);
  for (size_t i = 0; i < used.count; i++) {
    if (gathering_holds(gathering, used.at[i])) {
      return true;
    }
  }
  return false;
}

bool can_sink_past(const Gathering *gathering, const Op *op) {
  return op_span(gathering->aliases, op).last < gathering->deadline;
}

static void hold(Gathering *gathering, const Op *op) {
  set_add(&gathering->held, op);
  Values used = op_free_values(gathering->held.arena, op);
  for (size_t i = 0; i < used.count; i++) {
    size_t update = next_update(gathering->aliases, used.at[i], op);
    gathering->deadline = update < gathering->deadline ? update : gathering->deadline;
    if (used.at[i]->type.scalar == SCALAR_ACC) {
      set_add(&gathering->held, used.at[i]);
    }
  }
}

void add_member(Gathering *gathering, Op *op) {
  hold(gathering, op);
  VECTOR_PUSH(gathering->held.arena, &gathering->members, op);
  gathering->passed_followers = gathering->followers.count;
}

void add_follower(Gathering *gathering, Op *op) {
  hold(gathering, op);
  VECTOR_PUSH(gathering->held.arena, &gathering->followers, op);
}

void gather(const Gathering *gathering) {
  Ops members = gathering->members;
  Region *region = members.at[0]->parent;
  Op *next = members.at[members.count - 1]->next;
  for (size_t i = 0; i < members.count + gathering->passed_followers; i++) {
    Op *op = i < members.count ? members.at[i] : gathering->followers.at[i - members.count];
    op_remove(op);
    op_insert(op, region, next);
  }
}
