"""Prints an entry with a map before and after a reduction. Each uses 2,100 scalars of the host."""

COUNT = 2100


def uses(first: int) -> str:
    return "\n".join(f"x = xor(x, add(k, {first + i}))" for i in range(COUNT))


print(f"""entry main(xss: [n][m]i64, k: i64) -> [n]i64 {{
  sums = map(xss) |xs| {{
    yield reduce(map(xs) |x| {{ {uses(0)} yield x }}; init: 0) |a, b| {{ yield add(a, b) }}
  }}
  yield map(slice(sums; step: -1)) |x| {{ {uses(COUNT)} yield x }}
}}""")
