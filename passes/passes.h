// The passes. Each is called once for every function of the levels that pipeline.c gives it, in the
// module's order, and may add functions to the module or remove them. It is not called on those
// that it adds.
#ifndef HEDDLE_PASSES_PASSES_H
#define HEDDLE_PASSES_PASSES_H

#include "passes/common/pass.h"

void pass_inline(Pass *pass, Function *function);
void pass_widen_sums(Pass *pass, Function *function);
void pass_contract(Pass *pass, Function *function);
void pass_place_math(Pass *pass, Function *function);
void pass_concretize(Pass *pass, Function *function);
void pass_desugar(Pass *pass, Function *function);
void pass_simplify(Pass *pass, Function *function);
void pass_avoid_copies(Pass *pass, Function *function);
void pass_fuse(Pass *pass, Function *function);
void pass_uncover(Pass *pass, Function *function);
void pass_join(Pass *pass, Function *function);
void pass_interchange(Pass *pass, Function *function);
void pass_expand_operators(Pass *pass, Function *function);
void pass_loop_teams(Pass *pass, Function *function);
void pass_fuse_columns(Pass *pass, Function *function);
void pass_extract(Pass *pass, Function *function);
void pass_expand_sorts(Pass *pass, Function *function);
void pass_tile(Pass *pass, Function *function);
void pass_layout(Pass *pass, Function *function);
void pass_defer(Pass *pass, Function *function);
void pass_compact(Pass *pass, Function *function);
void pass_order(Pass *pass, Function *function);
void pass_stage(Pass *pass, Function *function);
void pass_schedule(Pass *pass, Function *function);
void pass_flatten(Pass *pass, Function *function);
void pass_sequentialize(Pass *pass, Function *function);
void pass_share_launches(Pass *pass, Function *function);
void pass_place_copies(Pass *pass, Function *function);
void pass_write_through(Pass *pass, Function *function);
void pass_expand_filters(Pass *pass, Function *function);
void pass_lower(Pass *pass, Function *function);

#endif
