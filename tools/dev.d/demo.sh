# shellcheck shell=bash
# The demo: a filter over a real text, from a .hed file to PTX to an answer that awk confirms.

DEMO_BYTES=1048576

write_demo_text() {
  local text=$1
  : >"$text"
  while (($(wc -c <"$text") < DEMO_BYTES)); do
    find support ir frontend kernels passes backend runtime api -name '*.[ch]' | sort | xargs cat >>"$text"
  done
}

show() {
  echo
  echo "\$ $*"
}

command_demo() {
  command_build
  local program=examples/line_ends.hed heddle=build/bin/heddle folder=build/demo
  mkdir -p $folder
  write_demo_text $folder/text

  show cat $program
  cat $program

  local compile=("$heddle" compile "$program" -o "$folder/line_ends.ptx")
  show "${compile[@]}"
  "${compile[@]}"
  echo "$(wc -l <$folder/line_ends.ptx) lines of PTX, with these kernels:"
  sed -n 's/.*\.entry \([A-Za-z0-9_]*\).*/  \1/p' $folder/line_ends.ptx

  local run=("$heddle" run "$program" --set scan=single-pass "@$folder/text")
  show "PTXSIM_CHECK=1 ${run[*]}"
  PTXSIM_CHECK=1 "${run[@]}" >$folder/result
  echo "$(head -c 70 $folder/result) ..."

  echo
  sed 's/i64//g' $folder/result | grep -o '[0-9]\+' >$folder/found
  LC_ALL=C awk '{ end += length($0) + 1; print end - 1 }' $folder/text >$folder/expected
  if ! cmp $folder/found $folder/expected; then
    echo "Wrong: the offsets in $folder/found differ from awk's, in $folder/expected."
    return 1
  fi
  echo "Right: all $(wc -l <$folder/found) line ends in $(wc -c <$folder/text) bytes of" \
    "heddle's own source are where awk finds them."
}
