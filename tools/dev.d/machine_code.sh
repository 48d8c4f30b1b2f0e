# shellcheck shell=bash
# The check of the benchmarks' machine code. Its ptxas and nvdisasm are among the Python packages.

command_machine_code() {
  command_build default >&2
  need_python_tools build/venv
  build/venv/bin/python bench/driver/machine_code.py "$@"
}
