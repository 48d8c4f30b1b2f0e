# shellcheck shell=bash
# A long run as a list of steps, shared by .ci/run and `dev soak`. A failed step does not stop the
# rest, so that one run shows everything that is wrong.

SHARED=${HEDDLE_SHARED:-../shared}
step_results=()
failed_steps=0

step() {
  local start=$SECONDS verdict=passed
  echo "=== $*"
  if ! "$@"; then
    verdict=FAILED
    failed_steps=$((failed_steps + 1))
  fi
  step_results+=("$(printf '%s %5d s  %s' $verdict $((SECONDS - start)) "$*")")
}

finish_steps() {
  echo "=== $failed_steps of ${#step_results[@]} steps failed, in $SECONDS s"
  printf '%s\n' "${step_results[@]}"
  ((failed_steps == 0))
}

has_corpus() {
  if [[ ! -x $SHARED/corpus/run ]]; then
    echo "=== skipped: there is no conformance corpus in $SHARED"
    return 1
  fi
}

check_every_build() {
  step tools/dev test
  step tools/dev demo
  step tools/dev lint
  step tools/dev machine-code
  step tools/dev test sanitize
  step tools/dev test llvm19
}

# The first two runs always take the whole corpus; the arguments may narrow the others.
# shellcheck disable=SC2120 # Only .ci/run narrows them.
check_corpus() {
  step tools/dev corpus interp
  step python3 tools/corpus_invariants.py build/bin/heddle "$SHARED/corpus/futhark"
  step env PTXSIM_CHECK=1 tools/dev corpus sim
  step env PTXSIM_CHECK=1 PTXSIM_SEED=1 tools/dev corpus sim "$@"
  step env PTXSIM_CHECK=1 tools/dev corpus sim --set scan=two-pass "$@"
  step tools/dev corpus sim --deterministic "$@"
  local versions
  for versions in thread warp block flat; do
    step env PTXSIM_CHECK=1 tools/dev corpus sim --set versions=$versions "$@"
  done
  step tools/dev corpus interp --variant sanitize "$@"
  step tools/dev corpus sim --variant sanitize "$@"
  step env PTXSIM_CHECK=1 tools/dev corpus sim --variant llvm19 "$@"
}
