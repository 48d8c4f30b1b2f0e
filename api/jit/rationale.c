// Says why each piece of an entry's code had to be compiled.
#include "api/jit/internal.h"

#include <inttypes.h>
#include <string.h>

static bool is_decided_alike(const Decision *decision, const uint8_t *key, const uint8_t *other) {
  return memcmp(key + decision->offset, other + decision->offset, decision_bytes(decision)) == 0;
}

typedef struct {
  size_t count;
  const Decision *first;
} Differences;

// Empty results leave the other decisions untaken, which makes such a key far from all others.
static Differences compare_keys(const KeyPlan *plan, const uint8_t *key, const uint8_t *other) {
  if (key_has_empty_results(plan, key) != key_has_empty_results(plan, other)) {
    return (Differences){plan->decisions.count, plan->decisions.at[0]};
  }
  Differences differences = {0};
  for (size_t i = plan->decisions.count; i-- > 0;) {
    if (!is_decided_alike(plan->decisions.at[i], key, other)) {
      differences = (Differences){differences.count + 1, plan->decisions.at[i]};
    }
  }
  return differences;
}

static Remark remark_on_entry(const CodeEntry *entry, RemarkKind kind, const char *message) {
  return (Remark){kind, "concretize", entry->function->attributes.location, message};
}

// Says why a key needs new code: by the first decision in which it differs from the most similar of
// the entry's variants.
static Remark find_novelty(CodeEntry *entry, const uint8_t *key) {
  Differences nearest = {SIZE_MAX, NULL};
  size_t nearest_number = 0;
  size_t number = 1;
  for (const CodeVariant *other = entry->variants; other; other = other->next, number++) {
    Differences differences = compare_keys(&entry->plan, key, other->key);
    if (differences.first && differences.count < nearest.count) {
      nearest = differences;
      nearest_number = number;
    }
  }
  if (!nearest.first) {
    return remark_on_entry(entry, REMARK_DONE, "the first call");
  }
  Remark remark = key_describe_decision(&entry->arena, nearest.first, key);
  remark.message =
      arena_format(&entry->arena, "%s, unlike in variant %zu", remark.message, nearest_number);
  return remark;
}

static heddle_remark published(Remark remark) {
  Location place = remark.location;
  return (heddle_remark){remark.pass,
                         remark.kind == REMARK_MISSED,
                         {place.file, place.line, place.column},
                         remark.message};
}

Rationale explain_variant(CodeEntry *entry, const uint8_t *key) {
  const KeyPlan *plan = &entry->plan;
  size_t count = key_decision_count(plan, key);
  heddle_remark *decisions = ARENA_ARRAY(&entry->arena, heddle_remark, count);
  for (size_t i = 0; i < count; i++) {
    decisions[i] = published(key_describe_decision(&entry->arena, plan->decisions.at[i], key));
  }
  return (Rationale){published(find_novelty(entry, key)), decisions, count};
}

static const char *why_no_key(const CodeEntry *entry) {
  const CodeCache *cache = entry->cache;
  const char *obstacle = variants_obstacle(cache->policy, &cache->settings, entry->function);
  if (obstacle) {
    return obstacle;
  }
  return entry->plan.decisions.count == 0 ? "there is nothing to decide" : "it was asked for";
}

heddle_remark explain_generic_code(CodeEntry *entry, const Key *key, const CodeVariant *variant) {
  if (variant) {
    const char *message =
        arena_format(&entry->arena, "a variant could not be compiled: %s", variant->unit.fault);
    return published(remark_on_entry(entry, REMARK_MISSED, message));
  }
  if (!key) {
    return published(remark_on_entry(entry, REMARK_DONE, why_no_key(entry)));
  }
  if (key->misfit) {
    return published(key_describe_misfit(&entry->arena, key));
  }
  Remark remark = find_novelty(entry, key->bytes);
  remark.kind = REMARK_MISSED;
  remark.message = arena_format(&entry->arena, "%s, but the limit of variants is %" PRIu64,
                                remark.message, entry->cache->policy.variant_limit);
  return published(remark);
}
