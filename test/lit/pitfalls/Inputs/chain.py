"""Prints an entry with a long chain of statements: chain.py PLACE LINK COUNT."""

import sys

LINKS = {
    "arithmetic": "k = and(add(mul(k, {i}), q), 15)",
    "division": "k = if(lt(k, {i})) {{ yield div({i}, add(k, q)) }} else {{ yield k }}",
    "swap": "xs, ys = if(lt(q, {i})) {{ yield ys, xs }} else {{ yield xs, ys }}",
    "choice": "xs = if(lt(q, {i})) {{ yield slice(xs; step: -1) }} else {{ yield xs }}",
    "slice": "xs = slice(xs; start: 1)",
}

PLACES = {
    "result": "CHAIN yield xs",
    "update": "CHAIN yield update(xs; at: 1; value: k)",
    "thread": """yield map(xs) |k| {
      xs = update(ys; at: 0; value: k)
      whole = xs
      CHAIN
      changed = update(whole; at: 1; value: xs[1])
      yield add(xs[k], changed[q])
    }""",
    "total": """k = reduce(ys; init: 0) |a, b| { yield add(a, b) }
    CHAIN
    yield map(xs) |x| { yield add(x, k) }""",
    "irregular": """yield map(xs) |k| {
      CHAIN
      sums = scan(iota(k); init: 0) |a, b| { yield add(a, b) }
      yield reduce(map(sums) |s| { yield add(sums[div(s, k)], xs[k]) }; init: 0) |a, b| {
        yield add(a, b)
      }
    }""",
}

place, link, count = sys.argv[1:]
chain = "\n".join(LINKS[link].format(i=i + 2) for i in range(int(count)))
print("entry main(xs: [?]i64, ys: [?]i64, k: i64, q: i64) -> [?]i64 {")
print(PLACES[place].replace("CHAIN", chain))
print("}")
