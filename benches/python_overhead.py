"""The time of small vector operations from Python on the CPU, beside NumPy's. It needs the installed package."""

import timeit

import ambivec
import numpy as np

STATEMENTS = ["x + y", "x += y", "2.0 * x", "x * y", "x / y", "x + 1.0", "x / 3.0", "x @ y"]
CALLS = 20_000


def microseconds(statement: str, x: object, y: object) -> float:
    timer = timeit.Timer(statement, "x, y = pair", globals={"pair": (x, y)})
    return min(timer.repeat(9, CALLS)) / CALLS * 1e6


def main() -> None:
    context, x, y = ambivec.Context("cpu"), np.ones(100), np.ones(100)
    ours = context.vector(x), context.vector(y)
    cells = [f"{microseconds(line, *ours):.1f} / {microseconds(line, x, y):.1f}" for line in STATEMENTS]
    for row in ([f"`{line}`" for line in STATEMENTS], ["--:"] * len(cells), cells):
        print("| " + " | ".join(row) + " |")


if __name__ == "__main__":
    main()
