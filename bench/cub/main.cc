// Runs one variant on the values of stdin, and writes its results to stdout, both in Futhark's
// binary format. With --time it runs as often as `heddle bench` does, and prints the microseconds
// of each timed call on stderr. Usage: cub VARIANT [--time]
#include "call.cuh"

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <memory>
#include <string>

namespace {

constexpr int warm_up_calls = 3;
constexpr int timed_calls = 25;

auto &variants() {
  static std::map<std::string, void (*)(Call &)> by_name;
  return by_name;
}

struct Header {
  char mark = 'b';
  char version = 2;
  char rank;
  char type[4];
};

void read_bytes(void *to, size_t bytes) {
  require(std::fread(to, 1, bytes, stdin) == bytes, "the input ends too soon");
}

void write_bytes(const void *from, size_t bytes) {
  require(std::fwrite(from, 1, bytes, stdout) == bytes, "cannot write the results");
}

} // namespace

bool add_variant(const char *name, void (*run)(Call &)) {
  return variants().emplace(name, run).second;
}

void require(bool condition, const char *problem) {
  if (!condition) {
    std::fprintf(stderr, "cub: %s\n", problem);
    std::exit(EXIT_FAILURE);
  }
}

void check(cudaError_t result) {
  require(result == cudaSuccess, cudaGetErrorString(result));
}

int64_t Call::count(Shape shape) {
  int64_t product = 1;
  for (int axis = 0; axis < shape.rank; axis++) {
    product *= shape.sizes[axis];
  }
  return product;
}

void *Call::read(const char *type, size_t item_bytes, Shape &shape) {
  Header header;
  read_bytes(&header, sizeof header);
  require(header.mark == 'b' && header.rank >= 0 && header.rank <= max_rank &&
              std::memcmp(header.type, type, sizeof header.type) == 0,
          "an argument has the wrong type");
  shape = {header.rank};
  read_bytes(shape.sizes, shape.rank * sizeof *shape.sizes);
  require(count(shape) <= INT32_MAX, "an argument has too many elements");
  size_t bytes = count(shape) * item_bytes;
  std::unique_ptr<char[]> elements(new char[bytes]);
  read_bytes(elements.get(), bytes);
  void *address = allocate<char>(bytes);
  check(cudaMemcpy(address, elements.get(), bytes, cudaMemcpyHostToDevice));
  return address;
}

void Call::write(const char *type, size_t item_bytes, Shape shape, const void *at) {
  Header header;
  header.rank = char(shape.rank);
  std::memcpy(header.type, type, sizeof header.type);
  size_t bytes = count(shape) * item_bytes;
  std::unique_ptr<char[]> elements(new char[bytes]);
  check(cudaMemcpy(elements.get(), at, bytes, cudaMemcpyDeviceToHost));
  write_bytes(&header, sizeof header);
  write_bytes(shape.sizes, shape.rank * sizeof *shape.sizes);
  write_bytes(elements.get(), bytes);
}

void Call::start() {
  if (!started) {
    check(cudaEventCreate(&started));
    check(cudaEventCreate(&stopped));
  }
  check(cudaEventRecord(started));
}

bool Call::stop() {
  float milliseconds = 0;
  check(cudaGetLastError());
  check(cudaEventRecord(stopped));
  check(cudaEventSynchronize(stopped));
  check(cudaEventElapsedTime(&milliseconds, started, stopped));
  if (++calls > warm_up_calls) {
    std::fprintf(stderr, "%.2f\n", 1e3 * milliseconds);
  }
  return is_timed && calls < warm_up_calls + timed_calls;
}

int main(int argument_count, char **arguments) {
  bool is_timed = argument_count == 3 && std::strcmp(arguments[2], "--time") == 0;
  require(argument_count == 2 || is_timed, "usage: cub VARIANT [--time]");
  auto chosen = variants().find(arguments[1]);
  require(chosen != variants().end(), "there is no such variant");
  Call call(is_timed);
  chosen->second(call);
}
