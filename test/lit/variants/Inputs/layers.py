"""Prints an entry of N equal layers, each a nest that has versions: layers.py N"""

import sys

COUNT = int(sys.argv[1])

print("entry main(x0: [n][m]f32) -> [n][m]f32 {")
for i in range(COUNT):
    print(f"""  x{i + 1} = opaque(map(x{i}) |row| {{
    total = reduce(row; init: 1.0f32) |a, b| {{ yield max(a, b) }}
    yield map(row) |x| {{ yield add(div(x, total), 1.0f32) }}
  }})""")
print(f"  yield x{COUNT}\n}}")
