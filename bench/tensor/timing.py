"""How a call is timed on a GPU."""

import sys
from collections.abc import Callable

WARM_UP_CALLS = 3
TIMED_CALLS = 25


def print_times(milliseconds_of_call: Callable[[], float]) -> None:
    times = [milliseconds_of_call() for _ in range(WARM_UP_CALLS + TIMED_CALLS)]
    for milliseconds in times[WARM_UP_CALLS:]:
        print(f"{1e3 * milliseconds:.2f}", file=sys.stderr)
