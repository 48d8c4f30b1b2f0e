// heddle-generate: tests the compiler on random programs, with the interpreter as the oracle.
#include "tools/generate/check.h"
#include "tools/generate/span.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char USAGE[] =
    "Usage: heddle-generate [OPTION...]\n"
    "Checks that random programs mean the same after every pass, and on the simulator.\n"
    "A program that does not is shrunk, and printed as a lit test.\n"
    "\n"
    "  --seed N      the seed of the first program; each next one adds 1 (default 0)\n"
    "  --count N     how many programs to check (default 100)\n"
    "  --simulate N  how many of them also run on the simulator (default 0)\n"
    "  --span        simulate programs with long rows, and check that they run in parallel\n"
    "  --versions V  force this code version on all: thread, warp, block, tiled or flat\n"
    "  --contract C  force contraction on or off for all\n"
    "  --failing     take only the seeds whose programs are meant to fail\n"
    "  --keep-going  list every fault, instead of shrinking the first\n"
    "  --print       print the programs as lit tests, instead of checking them\n";

typedef struct {
  uint64_t seed;
  uint64_t count;
  uint64_t simulated;
  Versions versions;    // VERSIONS_ALL leaves the choice to each seed.
  const char *contract; // "on" or "off"; null leaves the choice to each seed.
  bool checks_span;
  bool takes_only_failing;
  bool keeps_going;
  bool prints;
} GeneratorOptions;

typedef struct {
  GeneratorOptions options;
  Arena arena; // Freed after each program.
  uint64_t seed;
  uint64_t checked;
  uint64_t simulated;
  uint64_t failing;
  uint64_t uncontracted; // Those that round in maps, and ran with contract=off.
  uint64_t contracted;
  uint64_t decisive;
  double greatest_share; // Of its bound, among the spans that kept to it.
  uint64_t faults;
} Campaign;

static _Noreturn void reject_usage(void) {
  fputs(USAGE, stderr);
  exit(STATUS_REJECTED);
}

static uint64_t parse_number(const char *text) {
  char *end = NULL;
  errno = 0;
  uint64_t number = strtoull(text, &end, 10);
  if (*text < '0' || *text > '9' || *end != '\0' || errno != 0) {
    fprintf(stderr, "heddle-generate: '%s' is not a count\n", text);
    exit(STATUS_REJECTED);
  }
  return number;
}

static Versions parse_versions(const char *text) {
  for (Versions versions = VERSIONS_THREAD; versions <= VERSIONS_FLAT; versions++) {
    if (strcmp(text, versions_name(versions)) == 0) {
      return versions;
    }
  }
  reject_usage();
}

static const char *parse_switch(const char *text) {
  if (strcmp(text, "on") != 0 && strcmp(text, "off") != 0) {
    reject_usage();
  }
  return text;
}

static GeneratorOptions parse_options(int count, char **arguments) {
  static const struct option table[] = {{"seed", required_argument, NULL, 's'},
                                        {"count", required_argument, NULL, 'c'},
                                        {"simulate", required_argument, NULL, 'm'},
                                        {"versions", required_argument, NULL, 'v'},
                                        {"failing", no_argument, NULL, 'x'},
                                        {"keep-going", no_argument, NULL, 'k'},
                                        {"print", no_argument, NULL, 'p'},
                                        {"contract", required_argument, NULL, 'f'},
                                        {"span", no_argument, NULL, 'w'},
                                        {"help", no_argument, NULL, 'h'},
                                        {0}};
  GeneratorOptions options = {.count = 100};
  for (int letter = 0; (letter = getopt_long(count, arguments, "", table, NULL)) != -1;) {
    switch (letter) {
    case 's':
      options.seed = parse_number(optarg);
      break;
    case 'c':
      options.count = parse_number(optarg);
      break;
    case 'm':
      options.simulated = parse_number(optarg);
      break;
    case 'v':
      options.versions = parse_versions(optarg);
      break;
    case 'f':
      options.contract = parse_switch(optarg);
      break;
    case 'w':
      options.checks_span = true;
      break;
    case 'x':
      options.takes_only_failing = true;
      break;
    case 'k':
      options.keeps_going = true;
      break;
    case 'p':
      options.prints = true;
      break;
    case 'h':
      fputs(USAGE, stdout);
      exit(STATUS_OK);
    default:
      reject_usage();
    }
  }
  if (optind < count || (options.checks_span && options.takes_only_failing)) {
    reject_usage();
  }
  return options;
}

// The choice of scan matters only to a program that has one.
static Verdict check_with_each_scan(Program *program, const char *simulator) {
  Verdict verdict = program_check(program, simulator);
  if (verdict_is_fault(&verdict) || !simulator || !strstr(program->text, "scan(")) {
    return verdict;
  }
  program->settings.scan = SCAN_TWO_PASS;
  return program_check_again(program, simulator, &verdict);
}

static void check_program(Campaign *run, Program program) {
  bool simulates = program.is_wide || run->checked < run->options.simulated;
  const char *simulator = simulates ? SIMULATOR_PATH : NULL;
  Verdict verdict = program.is_wide ? program_check(&program, simulator)
                                    : check_with_each_scan(&program, simulator);
  run->checked++;
  run->simulated += simulator != NULL;
  run->failing += verdict.outcome == OUTCOME_SOURCE_FAILS;
  run->uncontracted += program.settings.never_contracts && verdict.rounds_in_maps &&
                       verdict.outcome == OUTCOME_SAME_RESULTS;
  run->contracted += verdict.is_contracted && verdict.outcome == OUTCOME_SAME_RESULTS;
  run->decisive += span_is_decisive(verdict.cost);
  if (!verdict_is_fault(&verdict)) {
    double share = (double)verdict.span / (double)span_bound(verdict.cost);
    run->greatest_share = share > run->greatest_share ? share : run->greatest_share;
    return;
  }
  run->faults++;
  fprintf(stderr, "seed %" PRIu64 ": %s: %s\n", program.seed, verdict.checkpoint, verdict.detail);
  if (!run->options.keeps_going) {
    program = program_shrink(&run->arena, program, simulator, &verdict);
    program_write_test(stdout, &run->arena, &program, &verdict);
  }
}

static void run_programs(void *data) {
  Campaign *run = data;
  const GeneratorOptions *options = &run->options;
  uint64_t taken = 0;
  for (run->seed = options->seed;
       taken < options->count && (run->faults == 0 || options->keeps_going); run->seed++) {
    arena_free(&run->arena);
    Program program =
        (options->checks_span ? program_generate_wide : program_generate)(&run->arena, run->seed);
    if (options->takes_only_failing && program.failures == FAILURES_NONE) {
      continue;
    }
    taken++;
    if (options->versions != VERSIONS_ALL) {
      program.settings.versions = options->versions;
    }
    if (options->contract) {
      program.settings.never_contracts = strcmp(options->contract, "off") == 0;
    }
    if (options->prints) {
      program_write_test(stdout, &run->arena, &program, NULL);
    } else {
      check_program(run, program);
    }
  }
}

static void summarize(const Campaign *run) {
  fprintf(stderr,
          "%" PRIu64 " programs (%" PRIu64 " fail a check by design), %" PRIu64
          " also on the simulator: %" PRIu64 " faults\n",
          run->checked, run->failing, run->simulated, run->faults);
  fprintf(stderr,
          "%" PRIu64 " with float arithmetic in maps gave the source's bits under contract=off; "
          "%" PRIu64 " kept their bits once contracted\n",
          run->uncontracted, run->contracted);
}

static void summarize_spans(const Campaign *run) {
  fprintf(stderr, "%" PRIu64 " programs (%" PRIu64 " decisive): %" PRIu64 " faults\n", run->checked,
          run->decisive, run->faults);
  if (run->faults < run->checked) {
    fprintf(stderr, "Those that passed took at most %.0f%% of their bounds\n",
            100 * run->greatest_share);
  }
}

int main(int count, char **arguments) {
  Trap trap = {0};
  Campaign run = {.options = parse_options(count, arguments), .arena.trap = &trap};
  Status status = trap_run(&trap, run_programs, &run);
  arena_free(&run.arena);
  if (status != STATUS_OK) {
    fprintf(stderr, "heddle-generate: seed %" PRIu64 ": %s\n", run.seed, trap.message);
    return STATUS_INTERNAL;
  }
  if (!run.options.prints) {
    (run.options.checks_span ? summarize_spans : summarize)(&run);
  }
  return run.faults > 0 ? STATUS_FAILED : STATUS_OK;
}
