"""Prints the IR of a long Futhark program: large.py KIND COUNT."""

import sys


def constants(count: int) -> None:
    """Each function adds a constant of its own, and the entry calls them all."""
    for i in range(count):
        print(f"let {{c_{i} : i64}} = {i}i64")
    for i in range(count):
        print(f"fun f_{i} (a_0 : i64) : {{i64}} =")
        print(f"{{ let {{b_0 : i64}} = add64(a_0, c_{i}) in {{b_0}} }}")
    print('entry("main", {x: i64}, {i64}) entry_main (x_0 : i64) : {i64} = {')
    for i in range(count):
        print(f"let {{x_{i + 1} : i64}} = apply f_{i}(x_{i}) : {{i64}}")
    print(f"in {{x_{count}}} }}")


if __name__ == "__main__":
    print("types { }")
    globals()[sys.argv[1]](int(sys.argv[2]))
