// The helpers that harness.h describes.
#include "harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static char printed[4096];

void start(int mode) {
  char seed[16];
  snprintf(seed, sizeof seed, "%d", mode);
  setenv("PTXSIM_CHECK", mode == MODE_CHECKED || mode >= MODE_HOSTILE_CHECKED ? "1" : "", 1);
  setenv("PTXSIM_SEED", mode >= MODE_HOSTILE ? seed : "", 1);
  // Only the C library's stream is replaced, so a sanitiser can still be heard.
  stderr = fmemopen(printed, sizeof printed - 1, "w");
  ck_assert_ptr_nonnull(stderr);
  CUcontext context = NULL;
  OK(cuInit(0));
  OK(cuDevicePrimaryCtxRetain(&context, 0));
  OK(cuCtxSetCurrent(context));
}

const char *messages(void) {
  fflush(stderr);
  return printed;
}

void assert_reported(const char *text) {
  const char *line = messages();
  ck_assert_msg(strstr(line, text), "'%s' is not in: %s", text, line);
  ck_assert_msg(strchr(line, '\n') == line + strlen(line) - 1, "not one line: %s", line);
}

char *read_file(const char *path) {
  FILE *file = fopen(path, "r");
  char *text = NULL;
  size_t capacity = 0;
  if (!file || getdelim(&text, &capacity, '\0', file) < 0) {
    perror(path);
    exit(EXIT_FAILURE);
  }
  fclose(file);
  return text;
}

CUfunction load_kernel(const char *ptx, const char *name) {
  CUmodule module = NULL;
  CUfunction kernel = NULL;
  OK(cuModuleLoadData(&module, ptx));
  OK(cuModuleGetFunction(&kernel, module, name));
  return kernel;
}

const char *module_with(const char *declarations, const char *body) {
  static char text[8192];
  snprintf(text, sizeof text,
           ".version 8.8\n"
           ".target sm_90\n"
           ".address_size 64\n"
           "%s\n"
           ".visible .entry test(.param .u64 a, .param .u64 b) {\n"
           ".reg .pred %%p<8>; .reg .b16 %%h<8>; .reg .b32 %%r<16>, %%t, %%c;\n"
           ".reg .b64 %%d<16>, %%a, %%b, %%at;\n"
           "ld.param.u64 %%a, [a]; ld.param.u64 %%b, [b];\n"
           "mov.u32 %%t, %%tid.x; mov.u32 %%c, %%ctaid.x; mad.wide.u32 %%at, %%t, 4, %%a;\n"
           "%s\n"
           "ret;\n"
           "}\n",
           declarations, body);
  return text;
}

CUdeviceptr unwritten(size_t size) {
  CUdeviceptr address = 0;
  OK(cuMemAlloc_v2(&address, size));
  return address;
}

CUdeviceptr zeros(size_t size) {
  CUdeviceptr address = unwritten(size);
  OK(cuMemsetD8_v2(address, 0, size));
  return address;
}

CUdeviceptr upload(const void *data, size_t size) {
  CUdeviceptr address = unwritten(size);
  OK(cuMemcpyHtoD_v2(address, data, size));
  return address;
}

void download(void *data, CUdeviceptr address, size_t size) {
  OK(cuMemcpyDtoH_v2(data, address, size));
}

uint32_t word_at(CUdeviceptr address, size_t index) {
  uint32_t word = 0;
  download(&word, address + index * sizeof word, sizeof word);
  return word;
}

CUresult run(CUfunction kernel, Run how) {
  void *arguments[COUNT_OF(how.pointers)];
  for (int i = 0; i < COUNT_OF(how.pointers); i++) {
    arguments[i] = &how.pointers[i];
  }
  CUresult result = cuLaunchKernel(kernel, how.blocks, 1, 1, how.threads, 1, 1, how.shared_bytes,
                                   NULL, arguments, NULL);
  return result != CUDA_SUCCESS ? result : cuCtxSynchronize();
}

char *stats_after(void (*work)(int), int argument) {
  char path[] = "ptxsim-stats-XXXXXX";
  int descriptor = mkstemp(path);
  ck_assert_int_ge(descriptor, 0);
  close(descriptor);
  pid_t child = check_fork();
  if (child == 0) {
    setenv("PTXSIM_STATS", path, 1);
    start(MODE_PLAIN);
    work(argument);
    exit(EXIT_SUCCESS);
  }
  int status = -1;
  waitpid(child, &status, 0);
  ck_assert_int_eq(status, 0);
  char *json = read_file(path);
  unlink(path);
  return json;
}

long number(const char *json, const char *key) {
  char quoted[64];
  int length = snprintf(quoted, sizeof quoted, "\"%s\":", key);
  const char *found = json ? strstr(json, quoted) : NULL;
  return found ? strtol(found + length, NULL, 10) : -1;
}

uint32_t noise(uint32_t index) {
  uint64_t bits = (index + 1) * 0xD6E8FEB86659FD93ULL;
  return (uint32_t)((bits ^ bits >> 32) * 0xD6E8FEB86659FD93ULL >> 32);
}

int run_tests(const char *name, TCase *tests) {
  Suite *suite = suite_create(name);
  tcase_set_timeout(tests, 60);
  suite_add_tcase(suite, tests);
  SRunner *runner = srunner_create(suite);
  srunner_set_fork_status(runner, CK_FORK);
  srunner_run_all(runner, CK_ENV);
  int failures = srunner_ntests_failed(runner);
  srunner_free(runner);
  return failures == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
