"""Chooses workloads, programs and measurements by the names and patterns of a command line."""

from collections.abc import Callable, Sequence
from fnmatch import fnmatch
from operator import attrgetter
from typing import TypeVar

Item = TypeVar("Item")


def matches(patterns: Sequence[str], name: str, group: str | None = None) -> bool:
    """A group, such as a family, is chosen only by its whole name. No pattern chooses all."""
    return any(fnmatch(name, pattern) or pattern == group for pattern in patterns or ["*"])


def matching(
    patterns: Sequence[str],
    items: Sequence[Item],
    name_of: Callable[[Item], str] = attrgetter("name"),
    group_of: Callable[[Item], str | None] = lambda _: None,
) -> list[Item]:
    """Raises ValueError if a pattern chooses nothing."""

    def chosen_by(some: Sequence[str]) -> list[Item]:
        return [item for item in items if matches(some, name_of(item), group_of(item))]

    for pattern in patterns:
        if not chosen_by([pattern]):
            names = " ".join(dict.fromkeys(map(name_of, items)))
            raise ValueError(f"nothing matches '{pattern}'; there are: {names or 'none'}")
    return chosen_by(patterns)
