// Launches the maps of a `together` as one grid, in which each has a run of blocks. Every map is
// lowered as if it were alone, and their kernels are then joined. Those that are equal but for
// their arguments are of one *kind*, and have one copy of their code:
//
//   if (blockIdx.x < start2) {                           // a search for the kind,
//     start, xs, n = blockIdx.x < start1 ? (0, xs0, n0)  // then for the map,
//                                        : (start1, xs1, n1);
//     first_kind(blockIdx.x - start, xs, n);
//   } else {
//     second_kind(blockIdx.x - start2, ys, m);
//   }
//
// Maps whose arguments do not fit one launch take several.
#include "passes/lower/lower.h"

#include "ir/analysis/segops.h"
#include "ir/walk.h"

enum {
  // What every driver allows, less the parameters that the backend adds.
  MAX_ARGUMENT_BYTES = 4096 - 32
};

// One map's launch, which has been taken out of the host code.
typedef struct {
  Op *launch;
  const Function *kind;
  Hosts arguments; // For the kind's parameters.
  Host start;      // Its first block.
} Share;

typedef VECTOR(Share) Shares;

// Joining kernels.

static Shares shares_slice(Shares shares, size_t start, size_t end) {
  return (Shares){shares.at + start, end - start, 0};
}

// The first block, and then the arguments, of the share that this block is in.
static Values find_arguments(Kernel *k, Shares shares, Value *block) {
  if (shares.count == 1) {
    return values_concat(k->arena, VALUES(imported(k, shares.at[0].start)),
                         imported_all(k, shares.at[0].arguments));
  }
  size_t middle = shares.count / 2;
  Values found = NO_VALUES;
  IF (k, lt(k, block, shares.at[middle].start), VAR(found)) {
    found = find_arguments(k, shares_slice(shares, 0, middle), block);
  } else {
    found = find_arguments(k, shares_slice(shares, middle, shares.count), block);
  }
  return found;
}

static bool renumber_block(Rewriter *rewriter, Op *op) {
  if (op->code == OP_BLOCK_ID) {
    rewrite_bind(rewriter, op->results.at[0], rewriter->state);
  }
  return op->code == OP_BLOCK_ID;
}

// Where a kind starts, as near the middle as there is such a place; or 0.
static size_t middle_of_kinds(Shares shares) {
  size_t middle = 0;
  for (size_t i = 1; i < shares.count && (middle == 0 || i <= shares.count / 2); i++) {
    middle = shares.at[i].kind != shares.at[i - 1].kind ? i : middle;
  }
  return middle;
}

static void run_shares(Kernel *k, Shares shares, Value *block) {
  size_t middle = middle_of_kinds(shares);
  if (middle == 0) {
    Values found = find_arguments(k, shares, block);
    Rewriter inliner =
        rewriter_new(k->builder, k->arena, renumber_block, sub(k, block, found.at[0]));
    inline_region(&inliner, shares.at[0].kind->body, values_drop(found, 1));
  } else IF (k, lt(k, block, shares.at[middle].start)) {
    run_shares(k, shares_slice(shares, 0, middle), block);
  } else {
    run_shares(k, shares_slice(shares, middle, shares.count), block);
  }
}

static void launch_shares(HostCode *host, Shares shares) {
  const Op *first = shares.at[0].launch;
  Host blocks = i64(host, 0);
  for (size_t i = 0; i < shares.count; i++) {
    shares.at[i].start = i32(host, blocks);
    blocks = add(host, blocks, as_host(op_value(shares.at[i].launch, LABEL_BLOCKS)));
  }
  Kernel *k = kernel_new(host, "maps", first->attributes.location, first->callee->threads, blocks);
  run_shares(k, shares, i32(k, block_id(k)));
  kernel_end(k);
  emit_launch(k);
}

// Collecting launches.

static bool ties_to_own_grid(const Op *op) {
  return op->code == OP_SHARED || op->code == OP_DYNAMIC_SHARED || op->code == OP_BLOCK_COUNT;
}

// The launch that ends a map's host code, if that is all that the map asks of the device.
static Op *lone_launch(const HostCode *host, const Op *segmap) {
  Op *last = builder_previous(host->builder);
  bool is_lone = last && last->callee && last->callee->threads == block_size(host) &&
                 !needs_scratch(segmap) && !region_holds(last->callee->body, ties_to_own_grid) &&
                 !op_holds(segmap, op_needs_own_kernel);
  return is_lone ? last : NULL;
}

static Share take_launch(HostCode *host, Op *launch, Dictionary *kinds) {
  LowerPass *pass = pass_of(host);
  Values used = NO_VALUES;
  const Function *kernel = trim_kernel(pass, launch->callee, &used);
  Digest digest = digest_function((Digest){0}, kernel, &pass->callee_digests, host->arena);
  Share share = {launch, .kind = dictionary_get(kinds, &digest, sizeof digest)};
  if (!share.kind) {
    share.kind = kernel;
    dictionary_put(kinds, &digest, sizeof digest, (void *)kernel);
  }
  for (size_t i = 0; i < used.count; i++) {
    VECTOR_PUSH(host->arena, &share.arguments, as_host(launch->operands.at[used.at[i]->position]));
  }
  op_remove(launch);
  return share;
}

// Puts the share after the last of its kind.
static void insert_by_kind(Arena *arena, Shares *shares, Share share) {
  size_t place = shares->count;
  for (size_t i = 0; i < shares->count; i++) {
    place = shares->at[i].kind == share.kind ? i + 1 : place;
  }
  VECTOR_PUSH(arena, shares, share);
  for (size_t i = shares->count - 1; i > place; i--) {
    shares->at[i] = shares->at[i - 1];
  }
  shares->at[place] = share;
}

// With the padding that may come after each.
static size_t argument_bytes(Share share) {
  return (1 + share.arguments.count) * sizeof(uint64_t);
}

void lower_together(HostCode *host, const Op *together) {
  const Region *body = together->regions.at[0];
  for (size_t i = 0; i < body->yields.count; i++) {
    bind_array(host->lowering, body->yields.at[i],
               lowered_array(host->lowering, together->results.at[i]));
  }
  Dictionary kinds = {.map.arena = host->arena};
  Shares shares = {0};
  FOR_EACH_OP (segmap, body) {
    host->builder->attributes.location = segmap->attributes.location;
    launch_op(host, segmap);
    Op *launch = lone_launch(host, segmap);
    if (launch) {
      insert_by_kind(host->arena, &shares, take_launch(host, launch, &kinds));
    }
  }
  for (size_t start = 0, end = 0; start < shares.count; start = end) {
    size_t bytes = argument_bytes(shares.at[end++]);
    while (end < shares.count && bytes + argument_bytes(shares.at[end]) <= MAX_ARGUMENT_BYTES) {
      bytes += argument_bytes(shares.at[end++]);
    }
    launch_shares(host, shares_slice(shares, start, end));
  }
}
