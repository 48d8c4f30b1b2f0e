// A thin layer over LLVM's builder, so that a generator reads like the code that it generates:
//
//   LlvmValue sum = code_variable(code, code_i32(code, 0));
//   CODE_FOR (code, loop, count, false) {
//     code_set(code, sum, code_add(code, code_get(code, sum), loop.counter));
//   }
//
// Nobody writes a phi: variables are stack slots, which the optimiser promotes. C leaves the order
// of arguments open, so use at most one emitting call in an argument list; constants emit nothing.
// A C `break` or `return` must not leave one of the block macros.
#ifndef HEDDLE_BACKEND_LLVM_CODE_H
#define HEDDLE_BACKEND_LLVM_CODE_H

#include "support/vector.h"

#include <llvm-c/Core.h>
#include <stdbool.h>

typedef LLVMValueRef LlvmValue;
typedef LLVMBasicBlockRef LlvmBlock;
typedef VECTOR(LlvmValue) LlvmValues;

// A list that lives until the end of the enclosing C block.
#define LLVM_VALUES(...)                                                                           \
  ((LlvmValues){(LlvmValue[]){__VA_ARGS__},                                                        \
                sizeof((LlvmValue[]){__VA_ARGS__}) / sizeof(LlvmValue), 0})
#define NO_LLVM_VALUES ((LlvmValues){0})

typedef struct {
  Arena *arena;
  LLVMContextRef context;
  LLVMModuleRef module;
  LLVMBuilderRef builder;
  unsigned architecture; // 90 for sm_90, and 0 for the host.
} LlvmCode;

typedef enum {
  SPACE_GENERIC = 0,
  SPACE_GLOBAL = 1,
  SPACE_SHARED = 3,
  SPACE_LOCAL = 5,
} AddressSpace;

static inline bool code_is_device(const LlvmCode *code) {
  return code->architecture != 0;
}

// Room for `count` values, all null.
LlvmValues llvm_values_new(const LlvmCode *code, size_t count);
LlvmValues llvm_values_concat(const LlvmCode *code, LlvmValues first, LlvmValues second);

// Types and constants.

LLVMTypeRef code_void_type(const LlvmCode *code);
LLVMTypeRef code_integer_type(const LlvmCode *code, unsigned bits);
// An IEEE type of 16, 32 or 64 bits.
LLVMTypeRef code_real_type(const LlvmCode *code, unsigned bits);
LLVMTypeRef code_pointer_type(const LlvmCode *code, AddressSpace space);
// The type of a function that can be called with these arguments.
LLVMTypeRef code_signature(const LlvmCode *code, LLVMTypeRef result, LlvmValues arguments);
// The width of an integer, a float or a pointer.
unsigned llvm_bits(LlvmValue value);

LlvmValue code_bool(const LlvmCode *code, bool truth);
LlvmValue code_i32(const LlvmCode *code, int64_t integer);
LlvmValue code_i64(const LlvmCode *code, int64_t integer);
// A constant of the same type as `model`.
LlvmValue integer_like(LlvmValue model, int64_t integer);
LlvmValue real_like(LlvmValue model, double real);

// Arithmetic.

#define CODE_BINARY_OPERATIONS(X)                                                                  \
  X(add, LLVMAdd)                                                                                  \
  X(sub, LLVMSub)                                                                                  \
  X(mul, LLVMMul)                                                                                  \
  X(sdiv, LLVMSDiv)                                                                                \
  X(udiv, LLVMUDiv)                                                                                \
  X(srem, LLVMSRem)                                                                                \
  X(urem, LLVMURem)                                                                                \
  X(and, LLVMAnd)                                                                                  \
  X(or, LLVMOr)                                                                                    \
  X(xor, LLVMXor)                                                                                  \
  X(shl, LLVMShl)                                                                                  \
  X(lshr, LLVMLShr)                                                                                \
  X(ashr, LLVMAShr)                                                                                \
  X(fadd, LLVMFAdd)                                                                                \
  X(fsub, LLVMFSub)                                                                                \
  X(fmul, LLVMFMul)                                                                                \
  X(fdiv, LLVMFDiv)

#define X(name, opcode) LlvmValue code_##name(LlvmCode *code, LlvmValue left, LlvmValue right);
CODE_BINARY_OPERATIONS(X)
#undef X

// The right operand is a constant of the left one's type.
LlvmValue code_immediate(LlvmCode *code, LLVMOpcode opcode, LlvmValue left, int64_t right);
LlvmValue code_not(LlvmCode *code, LlvmValue operand);
LlvmValue code_negate(LlvmCode *code, LlvmValue operand);
LlvmValue code_compare(LlvmCode *code, LLVMIntPredicate predicate, LlvmValue left, LlvmValue right);
LlvmValue code_compare_to(LlvmCode *code, LLVMIntPredicate predicate, LlvmValue left,
                          int64_t right);
LlvmValue code_compare_reals(LlvmCode *code, LLVMRealPredicate predicate, LlvmValue left,
                             LlvmValue right);
LlvmValue code_compare_real_to(LlvmCode *code, LLVMRealPredicate predicate, LlvmValue left,
                               double right);
LlvmValue code_select(LlvmCode *code, LlvmValue condition, LlvmValue if_true, LlvmValue if_false);
LlvmValues code_select_all(LlvmCode *code, LlvmValue condition, LlvmValues if_true,
                           LlvmValues if_false);

LlvmValue code_convert(LlvmCode *code, LLVMOpcode opcode, LlvmValue operand, LLVMTypeRef to);
LlvmValue code_resize(LlvmCode *code, LlvmValue integer, unsigned bits, bool is_signed);
LlvmValue code_resize_real(LlvmCode *code, LlvmValue real, unsigned bits);
// The bits of any scalar as an integer of the same width, and back from one that is no narrower.
LlvmValue code_to_bits(LlvmCode *code, LlvmValue scalar);
LlvmValue code_from_bits(LlvmCode *code, LlvmValue bits, LLVMTypeRef to);

LlvmValue code_field(LlvmCode *code, LlvmValue structure, size_t position);
LlvmValue code_structure(LlvmCode *code, LlvmValues fields);
LlvmValue code_element(LlvmCode *code, LlvmValue vector, size_t position);
LlvmValue code_vector(LlvmCode *code, LlvmValues elements);

// Memory. An access is aligned to its size, and a bool takes a byte.

LlvmValue code_to_space(LlvmCode *code, LlvmValue pointer, AddressSpace space);
LlvmValue code_offset(LlvmCode *code, LlvmValue pointer, LLVMTypeRef element, LlvmValue index);
LlvmValue code_load(LlvmCode *code, LLVMTypeRef type, LlvmValue pointer);
// For memory that nothing writes while the code runs.
LlvmValue code_load_invariant(LlvmCode *code, LLVMTypeRef type, LlvmValue pointer);
LlvmValue code_store(LlvmCode *code, LlvmValue pointer, LlvmValue value);
// What a scalar is in memory, and back.
LLVMTypeRef code_stored_type(const LlvmCode *code, LLVMTypeRef type);
LlvmValue code_to_stored(LlvmCode *code, LlvmValue scalar);
LlvmValue code_from_stored(LlvmCode *code, LlvmValue stored, LLVMTypeRef type);
// Memory that lasts as long as the current function.
LlvmValue code_stack(LlvmCode *code, size_t bytes, unsigned alignment);
// An internal global; one in shared memory takes an undefined initial value.
LlvmValue code_global(LlvmCode *code, const char *name, LlvmValue initial, AddressSpace space,
                      unsigned alignment);

LlvmValue code_variable(LlvmCode *code, LlvmValue initial);
LlvmValue code_get(LlvmCode *code, LlvmValue variable);
void code_set(LlvmCode *code, LlvmValue variable, LlvmValue value);
LlvmValues code_variables(LlvmCode *code, LlvmValues initial);
LlvmValues code_get_all(LlvmCode *code, LlvmValues variables);
void code_set_all(LlvmCode *code, LlvmValues variables, LlvmValues values);

// Functions.

// Adds a function, and moves the cursor into it.
LlvmValue code_begin_function(LlvmCode *code, const char *name, LLVMTypeRef type,
                              LLVMLinkage linkage);
void code_add_attribute(const LlvmCode *code, LlvmValue function, const char *name);
void code_remove_attribute(LlvmValue function, const char *name);
bool code_has_attribute(LlvmValue function, const char *name);
LlvmValue code_call(LlvmCode *code, LlvmValue function, LlvmValues arguments);
// Calls a function that is defined elsewhere.
LlvmValue code_call_external(LlvmCode *code, const char *name, LLVMTypeRef result,
                             LlvmValues arguments);
// An intrinsic that is overloaded takes the first argument's type, unless types are given.
LlvmValue code_intrinsic(LlvmCode *code, const char *name, LlvmValues arguments);
LlvmValue code_intrinsic_of(LlvmCode *code, const char *name, LLVMTypeRef first, LLVMTypeRef second,
                            LlvmValues arguments);
// Inline assembly that stays where it is, as do the memory accesses around it. The constraints
// name the result, if there is one, and then the arguments.
LlvmValue code_assembly(LlvmCode *code, LLVMTypeRef result, const char *text,
                        const char *constraints, LlvmValues arguments);

// Control flow. A jump or a return is followed by code_enter.

LlvmBlock code_new_block(LlvmCode *code);
LlvmBlock code_current_block(const LlvmCode *code);
// Moves the cursor to a new block, which is laid out next.
void code_enter(LlvmCode *code, LlvmBlock block);
// Moves the cursor back to the end of a block.
void code_resume(LlvmCode *code, LlvmBlock block);
void code_jump(LlvmCode *code, LlvmBlock target);
// The value is null in a function that has no result.
void code_return(LlvmCode *code, LlvmValue value);
// Jumps if the condition holds, and otherwise goes on.
void code_jump_if(LlvmCode *code, LlvmValue condition, LlvmBlock target);
// The same for a condition that nearly always holds, jumping where it does not.
void code_expect(LlvmCode *code, LlvmValue condition, LlvmBlock otherwise);

typedef struct {
  LlvmBlock otherwise;
  LlvmBlock end;
  bool is_open;
} Branch;

Branch code_if(LlvmCode *code, LlvmValue condition);
void code_else(LlvmCode *code, Branch *branch);
void code_end_if(LlvmCode *code, Branch *branch);

typedef struct {
  LlvmBlock top;
  LlvmBlock end;
  bool is_open;
} Loop;

Loop code_loop(LlvmCode *code);
void code_end_loop(LlvmCode *code, Loop *loop);

typedef struct {
  LlvmValue counter;
  LlvmValue count;
  LlvmValue variable; // Null if the loop is unrolled.
  Loop loop;
  int64_t turn;
} CountedLoop;

CountedLoop code_for(LlvmCode *code, LlvmValue count, bool may_unroll);
bool code_for_next(LlvmCode *code, CountedLoop *loop);

// NOLINTBEGIN(bugprone-macro-parentheses): the names are being declared.
#define CODE_JOIN(prefix, line) prefix##line
#define CODE_NAME(prefix, line) CODE_JOIN(prefix, line)
#define CODE_IF_NAMED(code, branch, condition)                                                     \
  for (Branch branch = code_if(code, condition); branch.is_open; code_end_if(code, &branch))
#define CODE_IF(code, condition) CODE_IF_NAMED(code, CODE_NAME(branch_, __LINE__), condition)

// Repeats until the body jumps to `name.end`.
#define CODE_LOOP(code, name)                                                                      \
  for (Loop name = code_loop(code); name.is_open; code_end_loop(code, &name))

// Counts `name.counter` from 0 to below an unsigned count. If that is a constant and the loop may
// be unrolled, the C body runs once for each turn, with a constant counter.
#define CODE_FOR(code, name, count, may_unroll)                                                    \
  for (CountedLoop name = code_for(code, count, may_unroll); code_for_next(code, &name);)
// NOLINTEND(bugprone-macro-parentheses)

#endif
