// A thin layer over LLVM's builder, so that a generator reads like the code that it generates:
//
//   Term sum = code_variable(code, code_i32(code, 0));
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

typedef LLVMValueRef Term;
typedef LLVMBasicBlockRef Block;
typedef VECTOR(Term) Terms;

// A list that lives until the end of the enclosing C block.
#define TERMS(...) ((Terms){(Term[]){__VA_ARGS__}, sizeof((Term[]){__VA_ARGS__}) / sizeof(Term), 0})
#define NO_TERMS ((Terms){0})

typedef struct {
  Arena *arena;
  LLVMContextRef context;
  LLVMModuleRef module;
  LLVMBuilderRef builder;
  unsigned architecture; // 90 for sm_90, and 0 for the host.
} Code;

typedef enum {
  SPACE_GENERIC = 0,
  SPACE_GLOBAL = 1,
  SPACE_SHARED = 3,
  SPACE_LOCAL = 5,
} Space;

static inline bool code_is_device(const Code *code) {
  return code->architecture != 0;
}

// Room for `count` terms, all null.
Terms terms_new(const Code *code, size_t count);
Terms terms_concat(const Code *code, Terms first, Terms second);

// Types and constants.

LLVMTypeRef code_void_type(const Code *code);
LLVMTypeRef code_integer_type(const Code *code, unsigned bits);
// An IEEE type of 16, 32 or 64 bits.
LLVMTypeRef code_real_type(const Code *code, unsigned bits);
LLVMTypeRef code_pointer_type(const Code *code, Space space);
// The type of a function that can be called with these arguments.
LLVMTypeRef code_signature(const Code *code, LLVMTypeRef result, Terms arguments);
// The width of an integer, a float or a pointer.
unsigned term_bits(Term term);

Term code_bool(const Code *code, bool truth);
Term code_i32(const Code *code, int64_t integer);
Term code_i64(const Code *code, int64_t integer);
// A constant of the same type as `model`.
Term integer_like(Term model, int64_t integer);
Term real_like(Term model, double real);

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

#define X(name, opcode) Term code_##name(Code *code, Term left, Term right);
CODE_BINARY_OPERATIONS(X)
#undef X

// The right operand is a constant of the left one's type.
Term code_immediate(Code *code, LLVMOpcode opcode, Term left, int64_t right);
Term code_not(Code *code, Term operand);
Term code_negate(Code *code, Term operand);
Term code_compare(Code *code, LLVMIntPredicate predicate, Term left, Term right);
Term code_compare_to(Code *code, LLVMIntPredicate predicate, Term left, int64_t right);
Term code_compare_reals(Code *code, LLVMRealPredicate predicate, Term left, Term right);
Term code_compare_real_to(Code *code, LLVMRealPredicate predicate, Term left, double right);
Term code_select(Code *code, Term condition, Term if_true, Term if_false);
Terms code_select_all(Code *code, Term condition, Terms if_true, Terms if_false);

Term code_convert(Code *code, LLVMOpcode opcode, Term operand, LLVMTypeRef to);
Term code_resize(Code *code, Term integer, unsigned bits, bool is_signed);
Term code_resize_real(Code *code, Term real, unsigned bits);
// The bits of any scalar as an integer of the same width, and back from one that is no narrower.
Term code_to_bits(Code *code, Term scalar);
Term code_from_bits(Code *code, Term bits, LLVMTypeRef to);

Term code_field(Code *code, Term structure, size_t position);
Term code_structure(Code *code, Terms fields);
Term code_element(Code *code, Term vector, size_t position);
Term code_vector(Code *code, Terms elements);

// Memory. An access is aligned to its size, and a bool takes a byte.

Term code_to_space(Code *code, Term pointer, Space space);
Term code_offset(Code *code, Term pointer, LLVMTypeRef element, Term index);
Term code_load(Code *code, LLVMTypeRef type, Term pointer);
// For memory that nothing writes while the code runs.
Term code_load_invariant(Code *code, LLVMTypeRef type, Term pointer);
Term code_store(Code *code, Term pointer, Term value);
// What a scalar is in memory, and back.
LLVMTypeRef code_stored_type(const Code *code, LLVMTypeRef type);
Term code_to_stored(Code *code, Term scalar);
Term code_from_stored(Code *code, Term stored, LLVMTypeRef type);
// Memory that lasts as long as the current function.
Term code_stack(Code *code, size_t bytes, unsigned alignment);
// An internal global; one in shared memory takes an undefined initial value.
Term code_global(Code *code, const char *name, Term initial, Space space, unsigned alignment);

Term code_variable(Code *code, Term initial);
Term code_get(Code *code, Term variable);
void code_set(Code *code, Term variable, Term value);
Terms code_variables(Code *code, Terms initial);
Terms code_get_all(Code *code, Terms variables);
void code_set_all(Code *code, Terms variables, Terms values);

// Functions.

// Adds a function, and moves the cursor into it.
Term code_begin_function(Code *code, const char *name, LLVMTypeRef type, LLVMLinkage linkage);
void code_add_attribute(const Code *code, Term function, const char *name);
void code_remove_attribute(Term function, const char *name);
bool code_has_attribute(Term function, const char *name);
Term code_call(Code *code, Term function, Terms arguments);
// Calls a function that is defined elsewhere.
Term code_call_external(Code *code, const char *name, LLVMTypeRef result, Terms arguments);
// An intrinsic that is overloaded takes the first argument's type, unless types are given.
Term code_intrinsic(Code *code, const char *name, Terms arguments);
Term code_intrinsic_of(Code *code, const char *name, LLVMTypeRef first, LLVMTypeRef second,
                       Terms arguments);
// Inline assembly that stays where it is, as do the memory accesses around it. The constraints
// name the result, if there is one, and then the arguments.
Term code_assembly(Code *code, LLVMTypeRef result, const char *text, const char *constraints,
                   Terms arguments);

// Control flow. A jump or a return is followed by code_enter.

Block code_new_block(Code *code);
Block code_current_block(const Code *code);
// Moves the cursor to a new block, which is laid out next.
void code_enter(Code *code, Block block);
// Moves the cursor back to the end of a block.
void code_resume(Code *code, Block block);
void code_jump(Code *code, Block target);
// The value is null in a function that has no result.
void code_return(Code *code, Term value);
// Jumps if the condition holds, and otherwise goes on.
void code_jump_if(Code *code, Term condition, Block target);
// The same for a condition that nearly always holds, jumping where it does not.
void code_expect(Code *code, Term condition, Block otherwise);

typedef struct {
  Block otherwise;
  Block end;
  bool is_open;
} Branch;

Branch code_if(Code *code, Term condition);
void code_else(Code *code, Branch *branch);
void code_end_if(Code *code, Branch *branch);

typedef struct {
  Block top;
  Block end;
  bool is_open;
} Loop;

Loop code_loop(Code *code);
void code_end_loop(Code *code, Loop *loop);

typedef struct {
  Term counter;
  Term count;
  Term variable; // Null if the loop is unrolled.
  Loop loop;
  int64_t turn;
} CountedLoop;

CountedLoop code_for(Code *code, Term count, bool may_unroll);
bool code_for_next(Code *code, CountedLoop *loop);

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
