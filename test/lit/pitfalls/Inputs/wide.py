"""Prints an entry with one op of many parts: wide.py match|array|table COUNT."""

import sys

kind, count = sys.argv[1], int(sys.argv[2])
if kind == "match":
    # Runs and gaps, on both sides of 0, out of order, and with one case twice.
    cases = [(i * 7 % count) * 3 // 2 - count // 2 for i in range(count)]
    cases.append(cases[1])
    arms = "\n".join(f"{{ yield mul(x, {i + 2}) }}" for i in range(len(cases)))
    body = f"yield match(x; cases: {', '.join(map(str, cases))}) {arms} else {{ yield 1 }}"
elif kind == "table":
    elements = ",\n".join(f"add(n, {i * i})" for i in range(count))
    body = f"table = array({elements})\nyield table[mod(x, {count})]"
else:
    elements = ",\n".join(f"add(x, {i * i})" for i in range(count))
    body = f"table = array({elements})\nyield table[mod(x, {count})]"
print(f"entry main(xs: [n]i64) -> [n]i64 {{ yield map(xs) |x| {{\n{body}\n}} }}")
