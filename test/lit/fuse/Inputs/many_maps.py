"""Prints a program with this many maps, each over a slice of another length."""

import sys

count = int(sys.argv[1])
print("fn scale(xs: [n]f32, k: f32) -> [n]f32 { yield map(xs) |x| { yield mul(x, k) } }")
print("entry main(xs: [n]f32) ->", ", ".join(["[?]f32"] * count), "{")
print("  k = cast(n; to: f32)")
print("  yield", ", ".join(f"scale(slice(xs; start: {i}), k)" for i in range(count)))
print("}")
