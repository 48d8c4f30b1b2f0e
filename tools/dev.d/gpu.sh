# shellcheck shell=bash
# Benchmarks, and the kit: a folder that holds all that a run on a GPU needs, wherever it is put.

KIT="build-release/heddle-gpu"
# Some hosts take no more than 64 MiB, and the sources may have to travel too.
MAX_ARCHIVE_BYTES=56000000
KIT_GENERATED_PROGRAMS=100

run_bench_driver() {
  need_python_tools build/venv
  build/venv/bin/python bench/driver "$@"
}

command_bench() {
  local variant=default
  if [[ ${1:-} == release ]]; then
    variant=$1
    shift
  fi
  if [[ " $* " == *" --install-torch "* ]]; then
    need_python_tools build/tensor-venv bench/tensor/requirements.txt
  fi
  command_build "$variant" >&2
  run_bench_driver --build "$build" "$@"
}

command_measurements() {
  command_build default >&2
  need_python_tools build/venv
  build/venv/bin/python bench/driver/measurements_command.py "$@"
}

# The peers' programs go in the cache, built as the arguments say. The driver and the kit need
# PyYAML, which works without its compiled part.
copy_benchmark_needs() {
  run_bench_driver --build build-release "$@" --prepare $KIT/bench-cache
  mkdir $KIT/lib/python/yaml
  cp build/venv/lib/python*/site-packages/yaml/*.py $KIT/lib/python/yaml/
  ln --symbolic ../../lib/python/yaml $KIT/tools/kit/
}

# All but the C library's own, which must be the host's, since the driver is built against that.
copy_needed_libraries() {
  ldd "$@" | awk '$2 == "=>" && $1 !~ /^lib(c|m|dl|rt|pthread|heddle|heddle_rt)\.so/ { print $3 }' |
    sort -u | xargs -I {} cp --dereference {} $KIT/lib/
}

copy_programs() {
  local llvm=/usr/lib/llvm-$LLVM_VERSION
  local programs=(build-release/bin/heddle "$llvm"/bin/{FileCheck,not,split-file,count})
  cp "${programs[@]}" $KIT/bin/
  cp --dereference build-release/lib/libheddle{,_rt}.so.0 $KIT/lib/
  cp build-release/lib/libheddle_resident.so $KIT/lib/
  cp --no-dereference build-release/lib/ptxsim/lib{cuda,ptxsim}.so.1 $KIT/lib/ptxsim/
  copy_needed_libraries "${programs[@]}"
  strip $KIT/bin/heddle $KIT/lib/libheddle*
  # Each finds its libraries in the kit, and nothing else on the host does.
  patchelf --set-rpath "\$ORIGIN" $KIT/lib/*.so*
  patchelf --set-rpath "\$ORIGIN/../lib" $KIT/bin/*
  cp --recursive "$llvm/utils/lit/lit" $KIT/lib/python/
}

# The library looks in lib/heddle, and prefers libdevice.
copy_math_libraries() {
  local library
  for library in "${CUDA_HOME:-/usr/local/cuda}/nvvm/libdevice/libdevice.10.bc" \
    /usr/lib/clc/nvptx64--.bc; do
    [[ ! -f $library ]] || cp --dereference "$library" $KIT/lib/heddle/
  done
}

# Some tests run the examples of the manual, and hold it against the op table.
copy_tests() {
  cp --recursive --parents test/{lit,released} tools/kit examples bench docs ir/ops.h README.md LICENSE $KIT/
  mkdir $KIT/test/lit/generated-for-kit
  local seed
  for ((seed = 0; seed < KIT_GENERATED_PROGRAMS; seed++)); do
    build-release/bin/heddle-generate --print --count 1 --seed $seed \
      >$KIT/test/lit/generated-for-kit/$seed.hed
  done
}

# The runner, and the folders of cases that it can run, if they are there.
copy_corpus() {
  local folder
  has_corpus || return 0
  mkdir $KIT/corpus
  cp "$SHARED/corpus/run" $KIT/corpus/
  for folder in corpus/futhark faults programs; do
    [[ ! -d $SHARED/$folder ]] || cp --recursive "$SHARED/$folder" $KIT/corpus/
  done
  chmod --recursive u+w $KIT/corpus
}

build_kit() {
  command_build release
  need_packages patchelf
  rm -rf $KIT
  mkdir -p $KIT/{bin,lib/{heddle,ptxsim,python}}
  copy_programs
  copy_math_libraries
  copy_tests
  copy_corpus
  copy_benchmark_needs "$@"
  ln --symbolic tools/kit/main.py $KIT/run
  git describe --always --dirty >$KIT/commit 2>/dev/null || echo unknown >$KIT/commit
}

pack_kit() {
  local bytes
  tar --create --gzip --file $KIT.tar.gz --directory build-release --exclude __pycache__ heddle-gpu
  bytes=$(wc -c <$KIT.tar.gz)
  ((bytes < MAX_ARCHIVE_BYTES)) || die "$KIT.tar.gz has grown to $bytes bytes"
  say "wrote $KIT.tar.gz, $bytes bytes; on the GPU's host: tar xf heddle-gpu.tar.gz && heddle-gpu/run"
}

command_gpu() {
  if [[ " $* " =~ \ (-h|--help)\  ]]; then
    need_python_tools build/venv
    build/venv/bin/python tools/kit/main.py --help
    return
  fi
  if [[ $* == --pack ]]; then
    build_kit --device sim
    pack_kit
    return
  fi
  if [[ " $* " =~ \ --device[\ =]sim\  ]]; then
    build_kit --rehearse
  else
    build_kit --device auto
  fi
  build/venv/bin/python $KIT/run --report build-release/gpu-report.md "$@"
}
