# shellcheck shell=bash
# Building and testing, in each variant.

LLVM_VERSION=22
BUILD_PACKAGES=(gcc libc6-dev cmake ninja-build pkg-config python3 check libyaml-dev libxxhash-dev
  python3-yaml "libclc-$LLVM_VERSION")

# Configures a variant, and sets `build` to its folder.
configure() {
  local variant=$1 llvm=$LLVM_VERSION options=() packages=()
  build=build-$variant
  case $variant in
  default) build=build ;;
  sanitize) options=(-DHEDDLE_SANITIZE=ON) ;;
  threads) options=(-DHEDDLE_SANITIZE_THREADS=ON) ;;
  llvm19) llvm=19 ;;
  coverage)
    options=("-DCMAKE_C_FLAGS=--coverage" "-DCMAKE_C_FLAGS_RELWITHDEBINFO=-Og")
    packages=(gcovr)
    ;;
  fuzz)
    options=(-DHEDDLE_SANITIZE=ON -DHEDDLE_FUZZ=ON "-DCMAKE_C_COMPILER=clang-$llvm")
    packages=("clang-$llvm" "libclang-rt-$llvm-dev" g++)
    ;;
  release)
    options=(-DCMAKE_BUILD_TYPE=Release -DHEDDLE_TESTS=OFF)
    packages=(g++ libzstd-dev zlib1g-dev)
    ;;
  *) die "there is no variant '$variant'; try default, sanitize, threads, llvm19 or release" ;;
  esac
  need_packages "${BUILD_PACKAGES[@]}" "llvm-$llvm-dev" "llvm-$llvm-tools" "${packages[@]}"
  if ((llvm != LLVM_VERSION)); then
    # An older LLVM cannot read the newer libclc, and Debian cannot install both.
    need_unpacked "libclc-$llvm" "$build/libclc"
    options+=("-DHEDDLE_LIBCLC=$PWD/$build/libclc/usr/lib/clc/nvptx64--.bc")
  fi
  # A folder that someone configured keeps its generator and options.
  if [[ ! -f $build/build.ninja && ! -f $build/Makefile ]]; then
    cmake -B "$build" -G Ninja --log-level=WARNING "-DHEDDLE_LLVM_VERSION=$llvm" "${options[@]}"
  fi
}

command_build() {
  configure "${1:-default}"
  cmake --build "$build" --parallel "$(nproc)"
}

# The tests of the installed package load an older LLVM beside heddle's own.
need_test_tools() {
  need_packages g++ groff-base locales libllvm14
  need_python_tools build/venv
}

command_test() {
  local variant=default
  if [[ ${1:--} != -* ]]; then
    variant=$1
    shift
  fi
  need_test_tools
  command_build "$variant"
  ctest --test-dir "$build" --parallel "$(nproc)" --output-on-failure --no-tests=error "$@"
}

# The test of the installed package measures the runtime's size, which the counters add to.
command_coverage() {
  local folder status=0
  [[ ! -d build-coverage ]] || find build-coverage -name '*.gcda' -delete
  command_test coverage --exclude-regex package || status=1
  for folder in ir frontend kernels passes backend runtime api; do
    printf '%-9s' $folder
    gcovr --filter $folder/ --txt "$build/$folder.txt" --print-summary \
      "$build/CMakeFiles/heddle_$folder.dir" | grep ^lines
  done
  return $status
}
