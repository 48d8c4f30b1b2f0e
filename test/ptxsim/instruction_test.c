// One instruction at a time, against values worked out from the PTX manual and IEEE 754.
#include "harness.h"

#include <stdio.h>
#include <string.h>

#define F32_ONE 0x3F800000
#define F32_NAN 0x7FFFFFFF
#define F32_INFINITY 0x7F800000
#define F64_ONE 0x3FF0000000000000
#define ONES UINT64_MAX

// The operands are in registers 1, 2 and 3 of each width, and the first is also in memory at %b.
// The code leaves its result in register 0 of any one width.
static const struct {
  const char *code;
  uint64_t operands[3];
  uint64_t expected;
} cases[] = {
    {"add.s16 %h0, %h1, %h2", {0xFFFF, 2}, 1},
    {"add.sat.s32 %r0, %r1, %r2", {0x7FFFFFFF, 5}, 0x7FFFFFFF},
    {"sub.sat.s32 %r0, %r1, %r2", {0x80000000, 5}, 0x80000000},
    {"add.u16x2 %r0, %r1, %r2", {0x0001FFFF, 0x00020002}, 0x00030001},
    {"mul.hi.s32 %r0, %r1, %r2", {-2, 3}, 0xFFFFFFFF},
    {"mul.hi.u32 %r0, %r1, %r2", {-2, 3}, 2},
    {"mul.hi.u64 %d0, %d1, %d2", {ONES, ONES}, ONES - 1},
    {"mul.hi.s64 %d0, %d1, %d2", {ONES, 5}, ONES},
    {"mul.hi.s16 %h0, %h1, %h2", {0x8000, 4}, 0xFFFE},
    {"mul.wide.s32 %d0, %r1, %r2", {0xFFFFFFFE, 3}, -6},
    {"mul.wide.u16 %r0, %h1, %h2", {ONES, ONES}, 0xFFFE0001},
    {"mad.wide.u32 %d0, %r1, %r2, %d3", {ONES, 2, 1ULL << 40}, (1ULL << 40) + 0x1FFFFFFFE},
    {"mul24.lo.s32 %r0, %r1, %r2", {0x7FFFFFFF, 3}, 0xFFFFFFFD},
    {"mad24.hi.u32 %r0, %r1, %r2, %r3", {0x800000, 0x100, 1}, 0x8001},
    {"div.s32 %r0, %r1, %r2", {-7, 2}, 0xFFFFFFFD},
    {"rem.s32 %r0, %r1, %r2", {-7, 2}, 0xFFFFFFFF},
    {"div.u32 %r0, %r1, %r2", {-7, 2}, 0x7FFFFFFC},
    {"div.s64 %d0, %d1, %d2", {1ULL << 63, ONES}, 1ULL << 63},
    {"div.u64 %d0, %d1, %d2", {5, 0}, ONES},
    {"abs.s16 %h0, %h1", {0xFFFB}, 5},
    {"min.s32 %r0, %r1, %r2", {0xFFFFFFFF, 1}, 0xFFFFFFFF},
    {"min.u32 %r0, %r1, %r2", {0xFFFFFFFF, 1}, 1},
    {"max.s16x2.relu %r0, %r1, %r2", {0xFFFF0003, 0xFFFE0004}, 4},
    {"sad.s32 %r0, %r1, %r2, %r3", {-3, 4, 10}, 17},
    {"dp4a.s32.u32 %r0, %r1, %r2, %r3", {0xFF010203, 0xFF010101, 1000}, 751},
    {"dp2a.hi.u32.u32 %r0, %r1, %r2, %r3", {0x00020003, 0x05040000, 1}, 23},
    {"add.cc.u32 %r4, %r1, %r2; addc.u32 %r0, %r3, 0", {0xFFFFFFFF, 1, 7}, 8},
    {"sub.cc.u64 %d4, %d1, %d2; subc.u64 %d0, %d3, 0", {0, 1, 7}, 6},
    {"mad.lo.cc.u32 %r4, %r1, %r1, %r2; madc.hi.u32 %r0, %r1, %r1, 0", {ONES, ONES}, 0xFFFFFFFF},

    {"shl.b32 %r0, %r1, %r2", {1, 32}, 0},
    {"shl.b64 %d0, %d1, %r2", {1, 64}, 0},
    {"shr.s32 %r0, %r1, %r2", {0x80000000, 200}, 0xFFFFFFFF},
    {"shr.u16 %h0, %h1, %r2", {0xF8000, 15}, 1},
    {"shf.l.wrap.b32 %r0, %r1, %r2, %r3", {0xAB000000, 0x12, 40}, 0x12AB},
    {"shf.r.clamp.b32 %r0, %r1, %r2, %r3", {1, 2, 40}, 2},
    {"popc.b64 %r0, %d1", {0xF0000000F}, 8},
    {"clz.b32 %r0, %r1", {1ULL << 32}, 32},
    {"clz.b64 %r0, %d1", {1ULL << 32}, 31},
    {"brev.b32 %r0, %r1", {6}, 0x60000000},
    {"bfind.s32 %r0, %r1", {-9}, 3},
    {"bfind.shiftamt.u64 %r0, %d1", {8}, 60},
    {"bfind.u32 %r0, %r1", {0}, 0xFFFFFFFF},
    {"bfe.u32 %r0, %r1, %r2, %r3", {0xABCD1234, 28, 8}, 0xA},
    {"bfe.s32 %r0, %r1, %r2, %r3", {0x0F80, 4, 8}, 0xFFFFFFF8},
    {"bfe.s32 %r0, %r1, %r2, %r3", {0x80000000, 40, 4}, 0xFFFFFFFF},
    {"bfi.b32 %r0, %r1, %r2, 8, 12", {0xFABC, 0x11111111}, 0x111ABC11},
    {"bmsk.clamp.b32 %r0, %r1, %r2", {28, 100}, 0xF0000000},
    {"szext.wrap.s32 %r0, %r1, %r2", {0xC, 36}, 0xFFFFFFFC},
    {"fns.b32 %r0, %r1, %r2, %r3", {0xAAAAAAAA, 2, 2}, 5},
    {"lop3.b32 %r0, %r1, %r2, %r3, 0xCA", {0xFF00, 0x1234, 0x5678}, 0x1278},
    {"cnot.b32 %r0, %r1", {1ULL << 32}, 1},
    {"prmt.b32 %r0, %r1, %r2, %r3", {0x83020100, 0x07060504, 0xB751}, 0xFF070501},
    {"prmt.b32.f4e %r0, %r1, %r2, %r3", {0x03020100, 0x07060504, 3}, 0x06050403},
    {"prmt.b32.b4e %r0, %r1, %r2, %r3", {0x03020100, 0x07060504, 1}, 0x06070001},

    {"mov.b64 %d0, {%r1, %r2}", {ONES - 1, 3}, 0x3FFFFFFFE},
    {"mov.b64 {%h4, _, %h0, %h5}, %d1", {0x1111222233334444}, 0x2222},
    {"{ .reg .b128 t; mov.b128 t, {%d1, %d2}; mov.b128 {_, %d0}, t; }", {1, 2}, 2},
    {"{ .reg .b32 %r<2>; mov.b32 %r0, 9; } mov.b32 %r0, %r1", {4}, 4},
    {"mov.f32 %r0, -1.5", {0}, 0xBFC00000},
    {"mov.u32 %r0, 017", {0}, 15},
    {"slct.u32.f32 %r0, %r1, %r2, %r3", {1, 2, 0x80000000}, 1},
    {"slct.u32.s32 %r0, %r1, %r2, %r3", {1, 2, 0x80000000}, 2},

    {"setp.lt.s16 %p0, %h1, %h2", {0x8000, 1}, 1},
    {"setp.lo.u32 %p0, %r1, %r2", {0x80000000, 1}, 0},
    {"setp.eq.b32 %p0, %r1, %r2", {1ULL << 32, 0}, 1},
    {"setp.ne.f32 %p0, %r1, %r2", {F32_NAN, F32_ONE}, 0},
    {"setp.neu.f32 %p0, %r1, %r2", {F32_NAN, F32_ONE}, 1},
    {"setp.ge.f64 %p0, %d1, %d2", {1ULL << 63, 0}, 1},
    {"setp.gt.ftz.f32 %p0, %r1, %r2", {1, 0}, 0},
    {"setp.eq.or.u32 %p1|%p2, %r1, %r1, %p0; setp.eq.and.u32 %p0, %r1, %r1, !%p2", {0}, 1},
    {"setp.lt.f16x2 %p1|%p0, %r1, %r2", {0x3C004000, 0x40003C00}, 1},
    {"set.gt.u32.s32 %r0, %r1, %r2", {1, -1}, 0xFFFFFFFF},
    {"set.eq.f32.f64 %r0, %d1, %d1", {F64_ONE}, F32_ONE},
    {"set.lt.f16x2.f16x2 %r0, %r1, %r2", {0x3C004000, 0x40003C00}, 0x3C000000},
    {"testp.subnormal.f32 %p0, %r1", {1}, 1},
    {"testp.finite.f64 %p0, %d1", {0x7FF0000000000000}, 0},

    {"add.rn.f32 %r0, %r1, %r2", {F32_ONE, 0x33800000}, F32_ONE},
    {"add.rp.f32 %r0, %r1, %r2", {F32_ONE, 1}, F32_ONE + 1},
    {"sub.rz.f32 %r0, %r1, %r2", {F32_ONE, 1}, F32_ONE - 1},
    {"sub.rm.f32 %r0, %r1, %r1", {F32_ONE}, 0x80000000},
    {"add.rp.f64 %d0, %d1, %d2", {F64_ONE, 1}, F64_ONE + 1},
    {"add.f32 %r0, %r1, %r2", {1, 1}, 2},
    {"add.ftz.f32 %r0, %r1, %r2", {1, 1}, 0},
    {"add.sat.f32 %r0, %r1, %r1", {F32_ONE}, F32_ONE},
    {"sub.f32 %r0, %r1, %r1", {F32_INFINITY}, F32_NAN},
    {"mul.rz.f32 %r0, %r1, %r1", {0x7F000000}, 0x7F7FFFFF},
    {"fma.rn.f32 %r0, %r1, %r1, %r2", {F32_ONE + 1, 0xBF800002}, 0x28800000},
    {"fma.rn.ftz.f32 %r0, %r1, %r1, %r2", {0x3F800800, 0x00800000}, 0x3F801001},
    {"div.rn.f32 %r0, %r1, %r2", {F32_ONE, 0x40400000}, 0x3EAAAAAB},
    {"div.rz.f32 %r0, %r1, %r2", {F32_ONE, 0x40400000}, 0x3EAAAAAA},
    {"sqrt.rn.f64 %d0, %d1", {0x4000000000000000}, 0x3FF6A09E667F3BCD},
    {"fma.rn.ftz.f32 %r0, %r1, %r2, %r3", {0x80800000, 0x3F000000, 1}, 0x80000000},
    {"fma.rm.f32 %r0, %r1, %r2, %r3", {F32_ONE, F32_ONE, 0x80000001}, F32_ONE - 1},
    {"fma.rm.ftz.f32 %r0, %r1, %r2, %r3", {F32_ONE, F32_ONE, 0x80000001}, F32_ONE},
    {"fma.rp.ftz.f32 %r0, %r1, %r2, %r3", {F32_ONE, F32_ONE, 0x00800000}, F32_ONE + 1},
    {"ex2.approx.f32 %r0, %r1", {0xC2FE0000}, 0x00400000},
    {"ex2.approx.ftz.f32 %r0, %r1", {0xC2FE0000}, 0},
    {"cvt.sat.f32.f32 %r0, %r1", {1}, 1},
    {"cvt.sat.f32.f32 %r0, %r1", {F32_INFINITY}, F32_ONE},
    {"cvt.sat.f32.f32 %r0, %r1", {0x7FC00000}, 0},
    {"cvt.ftz.sat.f32.f32 %r0, %r1", {1}, 0},
    {"cvt.ftz.sat.f32.f32 %r0, %r1", {0x80000000}, 0},
    {"rcp.approx.ftz.f64 %d0, %d1", {0x4008000000000000}, 0x3FD5555500000000},
    {"ex2.approx.f32 %r0, %r1", {0x40400000}, 0x41000000},
    {"min.f32 %r0, %r1, %r2", {F32_NAN, F32_ONE}, F32_ONE},
    {"min.NaN.f32 %r0, %r1, %r2", {F32_NAN, F32_ONE}, F32_NAN},
    {"min.f32 %r0, %r1, %r2", {0, 0x80000000}, 0x80000000},
    {"max.f32 %r0, %r1, %r2, %r3", {0, 1, F32_ONE}, F32_ONE},
    {"neg.f32 %r0, %r1", {0x7FC00001}, 0x7FFFFFFF},
    {"abs.f32 %r0, %r1", {0xFFC00001}, 0x7FFFFFFF},
    {"abs.f64 %d0, %d1", {0xFFF8000000000001}, 0xFFF8000000000001},
    {"neg.f64 %d0, %d1", {0x7FF8000000000001}, 0x7FF8000000000001},
    {"neg.f64 %d0, %d1", {0}, 0x8000000000000000},
    {"max.xorsign.abs.f32 %r0, %r1, %r2", {0x40000000, 0xBF800000}, 0xC0000000},
    {"copysign.f32 %r0, %r1, %r2", {0x80000000, F32_ONE}, 0xBF800000},
    {"add.rn.f32x2 %d0, %d1, %d1", {0x3F800000C0000000}, 0x40000000C0800000},
    {"add.f16 %h0, %h1, %h2", {0x7BFF, 0x4C00}, 0x7C00},
    {"mul.f16x2 %r0, %r1, %r2", {0x40000003, 0x42003800}, 0x46000002},
    {"fma.rn.relu.f16 %h0, %h1, %h2, %h3", {0xC000, 0x4000, 0x3C00}, 0},
    {"fma.rn.bf16 %h0, %h1, %h1, %h2", {0x4188, 0x0080}, 0x4391},
    {"add.rn.f32.f16 %r0, %h1, 0f3F800001", {0x3800}, 0x3FC00001},
    {"add.rn.f32.f16 %r0, %h1, 1.5", {0x3800}, 0x40000000},
    {"fma.rn.f32.f16 %r0, %h1, %h2, 0d3FF0000000000000", {0x4000, 0x4200}, 0x40E00000},
    {"sub.rz.f32.bf16 %r0, %h1, %r2", {0x4000, 1}, 0x3FFFFFFF},
    {"fma.rn.f32.f16 %r0, %h1, %h2, %r3", {0x4000, 0x4200, F32_ONE}, 0x40E00000},
    {"neg.bf16x2 %r0, %r1", {0x3F80BF80}, 0xBF803F80},

    {"cvt.s64.s8 %d0, %r1", {0x180}, -128},
    {"cvt.u32.u8 %r0, %h1", {0x1FF}, 255},
    {"cvt.s8.s32 %r0, %r1", {0xFF}, 0xFFFFFFFF},
    {"cvt.sat.u8.s32 %r0, %r1", {-5}, 0},
    {"cvt.sat.s16.u32 %h0, %r1", {0x80000000}, 0x7FFF},
    {"cvt.pack.sat.s8.s32.b32 %r0, %r1, %r2, %r3", {-200, 300, 0x12345678}, 0x5678807F},
    {"cvt.rni.s32.f32 %r0, %r1", {0x40200000}, 2},
    {"cvt.rmi.s32.f32 %r0, %r1", {0xBE000000}, 0xFFFFFFFF},
    {"cvt.rzi.s32.f32 %r0, %r1", {F32_INFINITY}, 0x7FFFFFFF},
    {"cvt.rzi.u32.f32 %r0, %r1", {0xBF800000}, 0},
    {"cvt.rzi.s32.f32 %r0, %r1", {F32_NAN}, 0},
    {"cvt.rzi.s64.f32 %d0, %r1", {F32_NAN}, 1ULL << 63},
    {"cvt.rzi.u64.f64 %d0, %d1", {0x43E0000000000000}, 1ULL << 63},
    {"cvt.rpi.f32.f32 %r0, %r1", {1}, F32_ONE},
    {"cvt.rn.f32.u64 %r0, %d1", {(1ULL << 63) + (1ULL << 39) + 1}, 0x5F000001},
    {"cvt.rz.f32.s32 %r0, %r1", {0x7FFFFFFF}, 0x4EFFFFFF},
    {"cvt.rm.f64.s64 %d0, %d1", {-(1LL << 53) - 1}, 0xC340000000000001},
    {"cvt.rn.f16.f32 %h0, %r1", {0x33000001}, 1},
    {"cvt.rn.f16.f32 %h0, %r1", {0x33000000}, 0},
    {"cvt.rn.f16.f64 %h0, %d1", {0x3FF0020000000001}, 0x3C01},
    {"cvt.rz.f16.f32 %h0, %r1", {0x7F000000}, 0x7BFF},
    {"cvt.rn.satfinite.f16.f32 %h0, %r1", {0xFF800000}, 0xFBFF},
    {"cvt.rn.bf16.f32 %h0, %r1", {0x3F818000}, 0x3F82},
    {"cvt.rn.f16x2.f32 %r0, %r1, %r2", {F32_ONE, 0xC0000000}, 0x3C00C000},
    {"cvt.f32.f16 %r0, %h1", {0x8001}, 0xB3800000},
    {"cvt.f32.bf16 %r0, %h1", {0xFF80}, 0xFF800000},
    {"cvt.rna.tf32.f32 %r0, %r1", {0x3F801000}, 0x3F802000},
    {"cvt.rn.satfinite.e4m3x2.f32 %h0, %r1, %r2", {F32_INFINITY, F32_ONE}, 0x7E38},
    {"cvt.rn.f16x2.e5m2x2 %r0, %h1", {0x3CC0}, 0x3C00C000},

    {"ld.global.s8 %r0, [%b+1]", {0x8000}, 0xFFFFFF80},
    {"ld.v4.u16 {%h4, %h5, %h0, %h6}, [%b]", {0x4444333322221111}, 0x3333},
    {"st.global.u8 [%b+2], %r2; ld.volatile.u32 %r0, [%b]", {0, 0x1AB}, 0xAB0000},
    {"ld.const.u16 %h0, [table+4]", {0}, 30},
    {"ld.global.u64 %d4, [pointer]; ld.u16 %h0, [%d4]", {0}, 20},
    {".local .align 8 .b8 frame[8]; cvta.local.u64 %d4, frame; st.u32 [%d4+4], %r1;"
     "isspacep.local %p1, %d4; @%p1 ld.local.u32 %r0, [frame+4]",
     {77},
     77},
    {"atom.global.inc.u32 %r4, [%b], %r2; ld.u32 %r0, [%b]", {5, 5}, 0},
    {"atom.global.dec.u32 %r4, [%b], %r2; ld.u32 %r0, [%b]", {0, 9}, 9},
    {"red.min.s64 [%b], %d2; ld.u64 %d0, [%b]", {3, -4}, -4},
    {"red.max.u32 [%b], %r2; ld.u32 %r0, [%b]", {3, -4}, 0xFFFFFFFC},
    {"atom.cas.b16 %h4, [%b+2], %h2, %h3; ld.u32 %r0, [%b]", {0x50001, 5, 6}, 0x60001},
    {"atom.cas.b32 %r4, [%b], %r2, %r3; ld.u32 %r0, [%b]", {1, 2, 3}, 1},
    {"atom.acq_rel.gpu.exch.b64 %d0, [%b], %d2", {8, 9}, 8},
    {"red.global.add.f32 [%b], %r2; ld.u32 %r0, [%b]", {1, 1}, 0},
    {"red.add.noftz.bf16x2 [%b], %r2; ld.u32 %r0, [%b]", {0x3F800001, 0x3F800001}, 0x40000002},
    {"{ .reg .b128 old, new; mov.b128 new, {%d2, %d3}; ld.relaxed.gpu.b128 old, [%b];"
     "atom.cas.b128 old, [%b], old, new; } ld.u64 %d0, [%b+8]",
     {1, 2, 3},
     3},

    {"createpolicy.fractional.L2::evict_last.b64 %d4, 1.0;"
     "ld.global.L2::cache_hint.u32 %r0, [%b], %d4",
     {7},
     7},
    {"cp.async.ca.shared.global [staged+8], [%b+8], 8; cp.async.commit_group;"
     "cp.async.wait_group 0; ld.shared.u64 %d0, [staged+8]",
     {0, 0x1122334455667788},
     0x1122334455667788},
    {"cp.async.cg.shared.global [staged], [%b], 16, %r1; cp.async.wait_all;"
     "ld.shared.u64 %d0, [staged+8]",
     {13, 0x1122334455667788},
     0x4455667788},
    {"st.shared.u32 [staged], 5; cp.async.ca.shared.global [staged], [%d1], 4, 0;"
     "cp.async.wait_all; ld.shared.u32 %r0, [staged]",
     {0},
     0},
    {"setp.eq.u32 %p1, %r1, 9; createpolicy.fractional.L2::evict_first.b64 %d4;"
     "cp.async.ca.shared.global.L2::cache_hint [staged], [%b], 4, %p1, %d4;"
     "cp.async.ca.shared.global.L2::cache_hint [staged+4], [%b], 4, %d4;"
     "cp.async.wait_all; ld.shared.u64 %d0, [staged]",
     {9},
     9ULL << 32},

    {"list: .branchtargets zero, one; brx.idx %r1, list;"
     "zero: add.u32 %r0, %r0, 10; one: add.u32 %r0, %r0, 1",
     {1},
     1},
    {"{ again: add.u32 %r0, %r0, 1; setp.lt.u32 %p1, %r0, 3; @%p1 bra again; }"
     "{ bra again; mov.u32 %r0, 0; again: add.u32 %r0, %r0, 10; }",
     {0},
     13},
    {"setp.eq.u32 %p1, %r1, 1; @%p1 bra inside; top: add.u32 %r0, %r0, 1;"
     "inside: add.u32 %r0, %r0, 10; setp.lt.u32 %p1, %r0, 30; @%p1 bra top",
     {1},
     32},
    {"{ .param .b32 x; .param .b32 y; st.param.b32 [x], %r1; call.uni (y), twice, (x);"
     "ld.param.b32 %r0, [y]; }",
     {21},
     42},
};

static const char declarations[] =
    ".const .u16 table[4] = {10, 20, 30}; .global .u64 pointer = generic(table)+2;"
    ".shared .align 16 .b8 staged[16];"
    ".func (.param .b32 out) twice(.param .b32 in) { .reg .b32 x; ld.param.b32 x, [in];"
    "add.u32 x, x, x; st.param.b32 [out], x; ret; }";

static uint64_t evaluate(const char *code, const uint64_t operands[3]) {
  char body[2048];
  snprintf(body, sizeof body,
           "ld.u64 %%d1, [%%b]; ld.u64 %%d2, [%%b+8]; ld.u64 %%d3, [%%b+16];"
           "cvt.u32.u64 %%r1, %%d1; cvt.u32.u64 %%r2, %%d2; cvt.u32.u64 %%r3, %%d3;"

           "ld.u16 %%h1, [%%b]; ld.u16 %%h2, [%%b+8]; ld.u16 %%h3, [%%b+16];"
           // Two complements leave junk above the value, which nothing may let through.
           "not.b16 %%h1, %%h1; xor.b16 %%h1, %%h1, 0xFFFF;"
           "not.b32 %%r1, %%r1; xor.b32 %%r1, %%r1, 0xFFFFFFFF;"
           "mov.b64 %%d0, 0; mov.b32 %%r0, 0; mov.b16 %%h0, 0; mov.pred %%p0, 0;\n%s%s\n"
           "cvt.u64.u32 %%d1, %%r0; cvt.u64.u16 %%d2, %%h0; selp.u64 %%d3, 1, 0, %%p0;"
           "or.b64 %%d0, %%d0, %%d1; or.b64 %%d2, %%d2, %%d3; or.b64 %%d0, %%d0, %%d2;"
           "st.u64 [%%a], %%d0;",
           code, strcmp(code + strlen(code) - 3, "; }") == 0 ? "" : ";");
  uint64_t result = 0;
  Run how = {1, 1, .pointers = {unwritten(sizeof result), upload(operands, 3 * sizeof result)}};
  OK(run(load_kernel(module_with(declarations, body), "test"), how));
  download(&result, how.pointers[0], sizeof result);
  return result;
}

START_TEST(each_gives_the_expected_bits) {
  start(_i);
  for (int i = 0; i < COUNT_OF(cases); i++) {
    unsigned long long result = evaluate(cases[i].code, cases[i].operands);
    ck_assert_msg(result == cases[i].expected, "%s gives 0x%llx", cases[i].code, result);
  }
}
END_TEST

int main(void) {
  TCase *tests = tcase_create("all");
  tcase_add_loop_test(tests, each_gives_the_expected_bits, MODE_PLAIN, MODE_CHECKED + 1);
  return run_tests("instructions", tests);
}
