# shellcheck shell=bash
# The long runs: the conformance corpus, generated programs, the sweep, a huge array, threads and
# packages.
source tools/dev.d/steps.sh

GENERATED_PROGRAMS=20000
SIMULATED_PROGRAMS=3000
WIDE_PROGRAMS=2000

command_corpus() {
  (($# > 0)) || die "corpus needs a device: interp, sim or cuda"
  local variant=default heddle_options=(--device "$1") runner_options=(--jobs "$(nproc)" --timeout 300)
  shift
  while (($# > 0)); do
    case $1 in
    --deterministic) heddle_options+=("$1") ;;
    --variant) variant=${2:?needs a value} && shift ;;
    --set) heddle_options+=("$1" "${2:?needs a value}") && shift ;;
    *) runner_options+=("$1") ;;
    esac
    shift
  done
  has_corpus || return 1
  command_build "$variant"
  "$SHARED/corpus/run" --cmd "$build/bin/heddle run {ir} -e {entry} -b ${heddle_options[*]}" \
    "${runner_options[@]}" "$SHARED/corpus/futhark"
}

share_of_a_core() {
  echo $((($1 + $(nproc) - 1) / $(nproc)))
}

# Takes a count of programs, and then options. Each core has a process, with seeds of its own.
generate_on_each_core() {
  local count job process processes=() status=0
  count=$(share_of_a_core "$1")
  for ((job = 0; job < $(nproc); job++)); do
    build/bin/heddle-generate --seed $((job * count)) --count "$count" "${@:2}" &
    processes+=($!)
  done
  for process in "${processes[@]}"; do
    wait "$process" || status=1
  done
  return $status
}

generate_programs() {
  generate_on_each_core $GENERATED_PROGRAMS --simulate "$(share_of_a_core $SIMULATED_PROGRAMS)"
}

check_spans() {
  generate_on_each_core $WIDE_PROGRAMS --span
}

command_sweep() {
  command_build default >&2
  need_python_tools build/venv
  build/venv/bin/python bench/driver/sweep.py "$@"
}

sum_huge_array() {
  local sum
  sum=$(build/bin/heddle run test/lit/pitfalls/Inputs/huge.hed 65537 65536 --specialize "$1")
  echo "$sum"
  [[ $sum == 4295032839i64 ]]
}

scan_huge_array() {
  local results
  results=$(build/bin/heddle run test/lit/lower/Inputs/huge.hed 32769 65537 | xargs)
  echo "$results"
  [[ $results == '269513375744i64 42008705i64' ]]
}

check_threads() {
  configure threads
  cmake --build "$build" --parallel "$(nproc)" --target library_threads unit_variants &&
    ctest --test-dir "$build" --output-on-failure --no-tests=error -R 'library.threads|unit.variants'
}

command_soak() {
  check_every_build
  step env HEDDLE_TEST_THOROUGH=1 tools/dev test -R lit
  if has_corpus; then
    check_corpus
  fi
  step generate_programs
  step check_spans
  step tools/dev sweep
  step sum_huge_array on
  step sum_huge_array off
  step scan_huge_array
  step check_threads
  step check_packages
  step tools/dev gpu --device sim
  finish_steps
}
