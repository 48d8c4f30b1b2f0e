// The words in which kernels are written. A generator that uses them reads like the CUDA that it
// stands for, and its braces show the nesting of the code that it makes:
//
//   Host blocks = divide_up(host, n, THREADS);
//   KERNEL (k, host, op, "sum", THREADS, blocks) {            // sum<<<blocks, THREADS>>>(...)
//     Value *sum = i64(k, 0);                                 // long sum = 0;
//     FOR (k, i, global_thread_id(k), n, step, VAR(sum)) {    // for (i = id; i < n; i += step)
//       sum = add(k, sum, load(k, xs, i));                    //   sum += xs[i];
//     }
//     IF (k, ne(k, sum, 0)) {                                 // if (sum != 0)
//       atomic(k, total, "add", sum);                         //   atomicAdd(total, sum);
//     }
//   }
//
// Three times are in play, and each has its own types:
//
//   size_t, bool, if, for     are known, or run, while compiling.
//   Host, with `host` first   is computed by host code, before each launch.
//   Value *, with `k` first   is computed by a thread of the kernel.
//
// A value may move down that list, and never up. An integer becomes a literal, and a Host that a
// kernel uses becomes one of its parameters. A kernel's value in host code does not compile.
//
// The first argument of a word says where its code goes, and is called `code` below. Code that
// serves both sides passes a Builder there, and then works on Value * alone.
#ifndef HEDDLE_KERNELS_VOCABULARY_VOCABULARY_H
#define HEDDLE_KERNELS_VOCABULARY_VOCABULARY_H

#include "kernels/vocabulary/arithmetic.h"
#include "kernels/vocabulary/array.h"
#include "kernels/vocabulary/flow.h"
#include "kernels/vocabulary/kernel.h"
#include "kernels/vocabulary/memory.h"
#include "kernels/vocabulary/space.h"

#endif
