"""Prints the IR of a long Futhark program: large.py KIND COUNT."""

import sys

MATRIX = "[2i64][2i64]i64"
ACCUMULATOR = "acc(cert_0, [1i64], {i64})"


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


def views(count: int) -> None:
    """A chain of transposes, whose end each arm of a branch uses."""
    print('entry("main", {x: [][]i64, c: bool}, {i64})')
    print(f"entry_main (x_0 : {MATRIX}, c_0 : bool) : {{i64}} = {{")
    for i in range(count):
        print(f"let {{x_{i + 1} : {MATRIX}}} = rearrange((1, 0), x_{i})")
    print("let {r_0 : i64} = if c_0")
    print(f"then {{ let {{a_0 : i64}} = x_{count}[0i64, 1i64] in {{a_0}} }}")
    print(f"else {{ let {{b_0 : i64}} = x_{count}[1i64, 0i64] in {{b_0}} }} : {{i64}}")
    print("in {r_0} }")


def doubling(count: int) -> None:
    """Functions on an accumulator, each of which calls the one before it twice."""
    parameters = f"cert_0 : unit, a_0 : {ACCUMULATOR}"
    results = f": {{{ACCUMULATOR}}}"

    def two_calls(i: int) -> str:
        first = f"let {{a_1 : {ACCUMULATOR}}} = apply f_{i}(cert_0, a_0) {results}"
        second = f"let {{a_2 : {ACCUMULATOR}}} = apply f_{i}(cert_0, a_1) {results}"
        return f"{first} {second} in {{a_2}}"

    print(f"fun f_0 ({parameters}) {results} = {{a_0}}")
    for i in range(count):
        print(f"fun f_{i + 1} ({parameters}) {results} = {{ {two_calls(i)} }}")
    print('entry("main", {x: []i64}, {[]i64}) entry_main (x_0 : [1i64]i64) : {[1i64]i64} = {')
    print("let {y_0 : [1i64]i64} = with_acc({([1i64], {x_0})},")
    print(f"\\ {{{parameters}}} {results} -> {two_calls(count)}) in {{y_0}} }}")


if __name__ == "__main__":
    print("types { }")
    globals()[sys.argv[1]](int(sys.argv[2]))
