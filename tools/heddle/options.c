// Parsed by hand, because getopt would take the argument -5 for an option.
#include "tools/heddle/options.h"

#include "support/spelling.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

typedef struct {
  const char *name;
  const char *operands;
  const char *summary;
  const char *details;
} CommandInfo;

static const CommandInfo COMMANDS[COMMAND_COUNT] = {
    [COMMAND_RUN] =
        {"run", "FILE [ARG...]", "Run an entry and print its results",
         "An ARG is a value such as 3, -0.5 or '[[1, 2], [3, 4]]', a .npy file, or @FILE for a\n"
         "file's bytes as [n]u8. With no ARG, values come from stdin, as Futhark text or binary.\n"
         "\n"
         "Examples:\n"
         "  heddle run examples/prefix_sum.hed '[1, 2, 3]'\n"
         "  heddle run examples/prefix_sum.hed -e total --device interp '[1, 2, 3]'\n"
         "  heddle run examples/line_ends.hed @README.md -o ends.npy\n"
         "  echo '[[0, 1], [2, 2]]' | heddle run examples/softmax.hed\n"},
    [COMMAND_COMPILE] =
        {"compile", "FILE [ARG...]", "Compile every kernel to PTX; needs no GPU",
         "The code is generic; with ARGs, as for explain, it is their variant.\n"
         "\n"
         "Examples:\n"
         "  heddle compile examples/softmax.hed --arch sm_80 -o softmax.ptx\n"
         "  heddle compile examples/prefix_sum.hed --emit llvm\n"
         "  heddle compile examples/dynamic.hed --shapes examples/dynamic.shapes.yaml\n"},
    [COMMAND_CHECK] = {"check", "FILE", "Parse and verify a program; silent if it is valid",
                       "Example:\n"
                       "  heddle check examples/matmul.hed\n"},
    [COMMAND_OPT] =
        {"opt", "FILE [ARG...]", "Run passes and print the IR",
         "With no passes, the program is printed as it was parsed. With ARGs, as for explain,\n"
         "the pass concretize gives their variant.\n"
         "\n"
         "Examples:\n"
         "  heddle opt examples/softmax.hed --passes=inline,desugar,simplify\n"
         "  heddle opt examples/softmax.hed --stop-after=extract --print-changed\n"},
    [COMMAND_EXPLAIN] =
        {"explain", "FILE [ARG...]", "Show which kernel each line became, and what limits it",
         "With ARGs, it shows their variant, and its key. An array may be just a type. It also\n"
         "estimates on the simulator each kernel's time on an H100, and says what limits it. It\n"
         "gives that up after a few seconds, unless asked for it by --device sim, with which the\n"
         "arguments may also come from stdin.\n"
         "\n"
         "Examples:\n"
         "  heddle explain examples/softmax.hed\n"
         "  heddle explain examples/softmax.hed '[256][256]f32' --device sim\n"
         "  heddle explain examples/dynamic.hed -e group_sums '[4][5][6]i32' 20\n"},
    [COMMAND_BENCH] =
        {"bench", "FILE [ARG...]", "Time an entry beside a plain copy; with no GPU, estimate",
         "ARGs are as for run, but an array may be just a type, and then gets random elements.\n"
         "The times are the device's, for calls whose arguments are already in its memory. On\n"
         "the simulator they are estimates for an H100, and each kernel's limit follows them.\n"
         "\n"
         "Examples:\n"
         "  heddle bench examples/softmax.hed '[256][256]f32'\n"
         "  heddle bench examples/line_ends.hed @README.md\n"},
    [COMMAND_TUNE] =
        {"tune", "FILE [ARG...]", "Search an entry's tuning values, and write them as YAML",
         "ARGs are as for bench, and each --input adds another call. A value given by --set is\n"
         "kept. On the simulator, settings are ranked by their estimated time on an H100.\n"
         "\n"
         "Example:\n"
         "  heddle tune examples/line_ends.hed @README.md -o tuning.yaml\n"},
};

enum {
  RUN = 1 << COMMAND_RUN,
  COMPILE = 1 << COMMAND_COMPILE,
  OPT = 1 << COMMAND_OPT,
  EXPLAIN = 1 << COMMAND_EXPLAIN,
  BENCH = 1 << COMMAND_BENCH,
  TUNE = 1 << COMMAND_TUNE,
  INSPECTING = RUN | COMPILE | OPT,
  COMPILING = INSPECTING | EXPLAIN | BENCH | TUNE,
  READING = COMPILING | 1 << COMMAND_CHECK,
  ANYWHERE = READING | 1 << COMMAND_NONE
};

typedef struct {
  const char *name;
  const char *letter;
  // Null for a switch. A value in brackets is optional, and must follow an equals sign.
  const char *value;
  unsigned commands;
  const char *help;
} OptionInfo;

static const OptionInfo OPTIONS[OPTION_COUNT] = {
    [OPTION_ENTRY] = {"--entry", "-e", "NAME", COMPILING,
                      "the entry; main is the one that runs by default"},
    [OPTION_DEVICE] = {"--device", NULL, "DEVICE", RUN | EXPLAIN | BENCH | TUNE,
                       "auto (a GPU, else the simulator), cuda, sim or interp"},
    [OPTION_BINARY] = {"--binary", "-b", NULL, RUN, "write results in Futhark's binary format"},
    [OPTION_OUTPUT] = {"--output", "-o", "FILE", INSPECTING | TUNE,
                       "write here; run takes one FILE.npy for each result"},
    [OPTION_INPUT] = {"--input", NULL, "FILE", TUNE,
                      "a call's arguments, as they would be on stdin"},
    [OPTION_REPEAT] = {"--repeat", NULL, "N", RUN, "call the entry N times, as for a profiler"},
    [OPTION_KERNEL] = {"--kernel", NULL, "NAME", COMPILE,
                       "only this kernel; several give a module each"},
    [OPTION_EMIT] = {"--emit", NULL, "KIND", COMPILE,
                     "ptx (the default), llvm, or lib for OUT.o, OUT.h and OUT.yaml"},
    [OPTION_ARCH] = {"--arch", NULL, "ARCH", COMPILE, "sm_75 to sm_121; sm_90 by default"},
    [OPTION_FORMAT] = {"--format", NULL, "FORMAT", READING,
                       "hed or futhark; by default FILE's suffix decides"},
    [OPTION_SET] = {"--set", NULL, "NAME=VALUE", COMPILING, "set a tuning value: scan=two-pass"},
    [OPTION_TUNING] = {"--tuning", NULL, "FILE", COMPILING & ~TUNE, "read tuning values from YAML"},
    [OPTION_DETERMINISTIC] = {"--deterministic", NULL, NULL, COMPILING,
                              "give the same bits on every run"},
    [OPTION_SPECIALIZE] = {"--specialize", NULL, "on|off", COMPILING,
                           "use the variant for the arguments (the default), or the generic code"},
    [OPTION_VARIANT_LIMIT] = {"--variant-limit", NULL, "N", RUN | COMPILE | BENCH,
                              "the most variants of an entry; 32 by default"},
    [OPTION_SHAPES] = {"--shapes", NULL, "FILE", COMPILE,
                       "compile the variants for a YAML list of calls into the disk cache"},
    [OPTION_NO_CACHE] = {"--no-cache", NULL, NULL, COMPILING,
                         "neither read nor write the disk cache"},
    [OPTION_PASSES] = {"--passes", NULL, "A,B,...", RUN | OPT,
                       "run these passes; 'default' is the whole pipeline"},
    [OPTION_START_AFTER] = {"--start-after", NULL, "PASS[,N]", OPT,
                            "skip up to the first or Nth use of a pass"},
    [OPTION_STOP_AFTER] = {"--stop-after", NULL, "PASS[,N]", RUN | OPT,
                           "stop after the first or Nth use of a pass"},
    [OPTION_BISECT_LIMIT] = {"--opt-bisect-limit", NULL, "N", RUN | OPT, "stop after N passes"},
    [OPTION_PRINT_PASSES] = {"--print-passes", NULL, NULL, OPT, "list the passes"},
    [OPTION_PRINT_PIPELINE] = {"--print-pipeline-passes", NULL, NULL, OPT,
                               "list the passes that would run"},
    [OPTION_VERIFY_EACH] = {"--verify-each", NULL, NULL, INSPECTING, "verify after every pass"},
    [OPTION_PRINT_BEFORE] = {"--print-before", NULL, "A,B,...", INSPECTING,
                             "print the IR before these passes"},
    [OPTION_PRINT_AFTER] = {"--print-after", NULL, "A,B,...", INSPECTING,
                            "print the IR after these passes"},
    [OPTION_PRINT_BEFORE_ALL] = {"--print-before-all", NULL, NULL, INSPECTING,
                                 "print the IR before every pass"},
    [OPTION_PRINT_AFTER_ALL] = {"--print-after-all", NULL, NULL, INSPECTING,
                                "print the IR after every pass"},
    [OPTION_PRINT_CHANGED] = {"--print-changed", NULL, NULL, INSPECTING,
                              "print the IR after each pass that changes it"},
    [OPTION_TIME_PASSES] = {"--time-passes", NULL, NULL, INSPECTING, "time each pass"},
    [OPTION_STATS] = {"--stats", NULL, NULL, INSPECTING, "count the ops after each pass"},
    [OPTION_REMARKS] = {"--pass-remarks", NULL, "[=REGEX]", INSPECTING,
                        "print what the matching passes did"},
    [OPTION_REMARKS_MISSED] = {"--pass-remarks-missed", NULL, "[=REGEX]", INSPECTING,
                               "print what they could not do, and why"},
    [OPTION_REMARKS_OUTPUT] = {"--pass-remarks-output", NULL, "FILE", INSPECTING,
                               "write every remark as YAML"},
    [OPTION_HELP] = {"--help", "-h", NULL, ANYWHERE, "print this"},
    [OPTION_VERSION] = {"--version", NULL, NULL, ANYWHERE, "print the version"},
};

#define REFUSE(arena, ...) trap_raise((arena)->trap, STATUS_REJECTED, NOWHERE, __VA_ARGS__)

bool option_given(const Options *options, Option option) {
  return options->uses[option].count > 0;
}

const char *option_value(const Options *options, Option option, const char *fallback) {
  Words uses = options->uses[option];
  return uses.count > 0 ? uses.at[uses.count - 1] : fallback;
}

size_t choose(Arena *arena, const char *what, const char *word, const char *const *choices,
              size_t count) {
  for (size_t i = 0; i < count; i++) {
    if (strcmp(word, choices[i]) == 0) {
      return i;
    }
  }
  REFUSE(arena, "unknown %s '%s'%s", what, word, spelling_choices(arena, word, choices, count));
}

static Command parse_command(Arena *arena, const char *word) {
  const char *names[COMMAND_COUNT - COMMAND_RUN];
  for (size_t i = 0; i < COUNT_OF(names); i++) {
    names[i] = COMMANDS[COMMAND_RUN + i].name;
  }
  return (Command)(COMMAND_RUN + choose(arena, "command", word, names, COUNT_OF(names)));
}

static bool applies_to(const OptionInfo *option, Command command) {
  return (option->commands & (1U << command)) != 0;
}

static bool has_optional_value(const OptionInfo *option) {
  return option->value && option->value[0] == '[';
}

// "-" is stdin, and these are numbers: -1, -.5, -inf, -f32.inf.
static bool is_option(const char *word) {
  if (word[0] != '-' || word[1] == '\0') {
    return false;
  }
  const char *point = strchr(word, '.');
  const char *last_part = point ? point + 1 : word + 1;
  bool is_special =
      word[1] != '-' && (strcmp(last_part, "inf") == 0 || strcmp(last_part, "nan") == 0);
  return !isdigit((unsigned char)word[1]) && word[1] != '.' && !is_special;
}

static Option find_option(Arena *arena, Command command, const char *name) {
  Words candidates = {0};
  for (Option option = 0; option < OPTION_COUNT; option++) {
    const OptionInfo *info = &OPTIONS[option];
    bool matches =
        strcmp(name, info->name) == 0 || (info->letter && strcmp(name, info->letter) == 0);
    if (applies_to(info, command)) {
      if (matches) {
        return option;
      }
      VECTOR_PUSH(arena, &candidates, info->name);
    } else if (matches && command == COMMAND_NONE) {
      REFUSE(arena, "'%s' must come after a command; see 'heddle --help'", name);
    } else if (matches) {
      REFUSE(arena, "'heddle %s' does not take '%s'", COMMANDS[command].name, name);
    }
  }
  const char *hint = spelling_hint(arena, name, candidates.at, candidates.count);
  REFUSE(arena, "unknown option '%s'%s", name, *hint ? hint : "; --help lists the options");
}

// Returns how many words it took. `next` is null at the end of the line.
static int parse_option(Arena *arena, Options *options, const char *word, const char *next) {
  size_t name_length = strcspn(word, "=");
  const char *name = arena_string(arena, word, name_length);
  const char *value = word[name_length] ? word + name_length + 1 : NULL;
  Option option = find_option(arena, options->command, name);
  const OptionInfo *info = &OPTIONS[option];
  if (value && !info->value) {
    REFUSE(arena, "'%s' takes no value", name);
  }
  bool takes_next = !value && info->value && !has_optional_value(info);
  if (takes_next && (!next || strncmp(next, "--", 2) == 0)) {
    REFUSE(arena, "'%s' needs a value: %s %s", name, name, info->value);
  }
  value = takes_next ? next : value;
  VECTOR_PUSH(arena, &options->uses[option], value ? value : "");
  return takes_next ? 2 : 1;
}

static void parse_operand(Arena *arena, Options *options, const char *word) {
  Command command = options->command;
  if (command == COMMAND_NONE && strcmp(word, "help") == 0) {
    VECTOR_PUSH(arena, &options->uses[OPTION_HELP], "");
  } else if (command == COMMAND_NONE) {
    options->command = parse_command(arena, word);
  } else if (!options->file) {
    options->file = word;
  } else if ((1U << command) & COMPILING) {
    VECTOR_PUSH(arena, &options->arguments, word);
  } else {
    REFUSE(arena, "'heddle %s' takes one FILE, and '%s' is a second", COMMANDS[command].name, word);
  }
}

static bool needs_file(const Options *options) {
  return !option_given(options, OPTION_HELP) && !option_given(options, OPTION_VERSION) &&
         !option_given(options, OPTION_PRINT_PASSES) &&
         !option_given(options, OPTION_PRINT_PIPELINE);
}

Options options_parse(Arena *arena, int count, char **words) {
  Options options = {0};
  bool only_operands = false;
  for (int i = 1; i < count;) {
    if (only_operands || !is_option(words[i])) {
      parse_operand(arena, &options, words[i++]);
    } else if (strcmp(words[i], "--") == 0) {
      only_operands = true;
      i++;
    } else {
      i += parse_option(arena, &options, words[i], words[i + 1]);
    }
  }
  if (options.command == COMMAND_NONE && needs_file(&options)) {
    REFUSE(arena, "no command given; see 'heddle --help'");
  }
  if (!options.file && needs_file(&options)) {
    const CommandInfo *command = &COMMANDS[options.command];
    REFUSE(arena, "no FILE given; usage: heddle %s %s", command->name, command->operands);
  }
  return options;
}

static void print_overview(void) {
  puts("heddle compiles nested data-parallel programs to PTX, and runs them.\n"
       "\n"
       "Usage: heddle COMMAND FILE [OPTION...]\n"
       "\n"
       "FILE is a .hed program, a .fut_soacs file from Futhark, or - for stdin.\n"
       "\n"
       "Commands:");
  for (Command command = COMMAND_RUN; command < COMMAND_COUNT; command++) {
    printf("  %-9s %s\n", COMMANDS[command].name, COMMANDS[command].summary);
  }
  puts("\n"
       "Examples:\n"
       "  heddle run examples/prefix_sum.hed '[1, 2, 3]'\n"
       "  heddle compile examples/softmax.hed --arch sm_80 -o softmax.ptx\n"
       "  heddle explain examples/softmax.hed\n"
       "\n"
       "'heddle COMMAND --help' lists a command's options.\n"
       "\n"
       "Exit status: 0 on success; 1 for bad values or a check that failed at run time; 2 for bad\n"
       "usage or a rejected program; 3 for the environment or an internal error.");
}

static void print_option(const OptionInfo *option) {
  enum {
    HELP_COLUMN = 36
  };
  int width = printf("  %2s%s %s", option->letter ? option->letter : "", option->letter ? "," : " ",
                     option->name);
  if (option->value) {
    width += printf("%s%s", has_optional_value(option) ? "" : " ", option->value);
  }
  printf("%*s %s\n", HELP_COLUMN - width, "", option->help);
}

void print_help(Command command) {
  if (command == COMMAND_NONE) {
    print_overview();
    return;
  }
  const CommandInfo *info = &COMMANDS[command];
  printf("Usage: heddle %s %s [OPTION...]\n\n%s.\n\n%s\nOptions:\n", info->name, info->operands,
         info->summary, info->details);
  for (Option option = 0; option < OPTION_COUNT; option++) {
    if (applies_to(&OPTIONS[option], command)) {
      print_option(&OPTIONS[option]);
    }
  }
}
