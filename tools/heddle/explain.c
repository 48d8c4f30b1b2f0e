// heddle explain: the key of any arguments, the kernels, then each source line with what became of
// it. The estimate that follows is in estimate.c.
//
//       4 |     total = reduce(weights; init: 0.0f32) |a, b| { yield add(a, b) }
//         = in kernel main_reduce_1
//         = missed by fuse: ...
#include "tools/heddle/excerpt.h"
#include "tools/heddle/job.h"

#include <stdlib.h>
#include <string.h>

// Something to say about a line: a kernel that has code from it, or else a remark.
typedef struct {
  heddle_location location;
  size_t order;
  const char *kernel;
  heddle_remark remark;
} Note;

typedef VECTOR(Note) Notes;

// Notes with no place come last.
static int compare_files(const char *first, const char *second) {
  return first && second ? strcmp(first, second) : (second != NULL) - (first != NULL);
}

static int compare_lines(const Note *first, const Note *second) {
  int files = compare_files(first->location.file, second->location.file);
  uint32_t first_line = first->location.line;
  uint32_t second_line = second->location.line;
  return files != 0 ? files : (first_line > second_line) - (first_line < second_line);
}

static int compare_notes(const void *first_note, const void *second_note) {
  const Note *first = first_note;
  const Note *second = second_note;
  int lines = compare_lines(first, second);
  return lines != 0 ? lines : (first->order > second->order) - (first->order < second->order);
}

static bool is_of_key(const heddle_remark *remark) {
  return strcmp(remark->pass, "concretize") == 0;
}

static void print_key(const Job *job) {
  bool has_heading = false;
  heddle_remark remark;
  for (size_t i = 0; heddle_program_remark(job->program, i, &remark); i++) {
    if (!is_of_key(&remark)) {
      continue;
    }
    if (!has_heading) {
      puts(remark.is_missed ? "These arguments get the generic code, since they do not fit:"
                            : "The variant for these arguments:");
      has_heading = true;
    }
    print_decision("  ", &remark);
  }
  if (has_heading) {
    putchar('\n');
  }
}

static Notes collect_notes(Job *job, const heddle_kernel *kernels, size_t kernel_count) {
  Notes notes = {0};
  for (size_t i = 0; i < kernel_count; i++) {
    for (size_t j = 0; j < kernels[i].line_count; j++) {
      Note note = {kernels[i].lines[j], notes.count, .kernel = kernels[i].name};
      VECTOR_PUSH(&job->arena, &notes, note);
    }
  }
  heddle_remark remark;
  for (size_t i = 0; heddle_program_remark(job->program, i, &remark); i++) {
    if (!is_of_key(&remark)) {
      VECTOR_PUSH(&job->arena, &notes, (Note){remark.location, notes.count, .remark = remark});
    }
  }
  if (notes.count > 0) {
    qsort(notes.at, notes.count, sizeof *notes.at, compare_notes);
  }
  return notes;
}

static void print_kernels(const heddle_kernel *kernels, size_t count) {
  if (count == 0) {
    puts("No kernels: the host does all of the work, and the device at most copies arrays.");
    return;
  }
  printf("%zu kernel%s:\n", count, count == 1 ? "" : "s");
  for (size_t i = 0; i < count; i++) {
    const heddle_kernel *kernel = &kernels[i];
    printf("  %s, %u thread%s a block", kernel->name, kernel->threads,
           kernel->threads == 1 ? "" : "s");
    if (kernel->line_count > 0) {
      printf(", from %s:%u", kernel->lines[0].file, kernel->lines[0].line);
    } else {
      fputs(", a helper that belongs to no line", stdout);
    }
    putchar('\n');
  }
}

// The program's text, read once from top to bottom.
typedef struct {
  const SourceFile *source;
  Line line;
  uint32_t number;
} SourceListing;

static void print_line(SourceListing *listing, heddle_location place) {
  if (!place.file) {
    return;
  }
  bool is_own = strcmp(place.file, listing->source->name) == 0;
  for (; is_own && listing->line.start && listing->number < place.line; listing->number++) {
    listing->line = next_line(listing->source, listing->line);
  }
  Line line = is_own && listing->line.start ? listing->line : (Line){"", 0};
  printf("%5u | %.*s\n", place.line, (int)line.length, line.start);
}

// Prints the notes of one line, whose kernels come first, and returns how many there are.
static size_t print_line_notes(const Note *notes, size_t available) {
  size_t count = 0;
  size_t kernel_count = 0;
  for (; count < available && compare_lines(&notes[0], &notes[count]) == 0; count++) {
    kernel_count += notes[count].kernel != NULL;
  }
  for (size_t i = 0; i < kernel_count; i++) {
    if (i == 0) {
      printf("      = in kernel%s ", kernel_count == 1 ? "" : "s");
    }
    printf("%s%s", notes[i].kernel, i + 1 < kernel_count ? ", " : "\n");
  }
  for (size_t i = kernel_count; i < count; i++) {
    const heddle_remark *remark = &notes[i].remark;
    printf("      = %s by %s: %s\n", remark->is_missed ? "missed" : "done", remark->pass,
           remark->message);
  }
  return count;
}

static void print_notes(const SourceFile *source, Notes notes) {
  SourceListing listing = {source, first_line(source), 1};
  for (size_t i = 0; i < notes.count;) {
    heddle_location place = notes.at[i].location;
    if (i == 0 || compare_files(notes.at[i - 1].location.file, place.file) != 0) {
      printf("\n%s:\n", place.file ? place.file : "With no place in the source");
    }
    print_line(&listing, place);
    i += print_line_notes(&notes.at[i], notes.count - i);
  }
}

void command_explain(Job *job) {
  if (strcmp(option_value(&job->options, OPTION_DEVICE, "sim"), "sim") != 0) {
    trap_raise(&job->trap, STATUS_REJECTED, NOWHERE,
               "'heddle explain' estimates only with '--device sim'; 'heddle bench' times a GPU");
  }
  job_load_program(job);
  EntryCall call = specialize_for_arguments(job);
  const heddle_kernel *kernels = NULL;
  size_t kernel_count = 0;
  job_require(job, heddle_program_kernels(job->program, &kernels, &kernel_count));
  print_key(job);
  print_kernels(kernels, kernel_count);
  print_notes(&job->sources.at[0], collect_notes(job, kernels, kernel_count));
  if (kernel_count > 0) {
    print_estimate(job, call);
  }
}
