"""The generated part of docs/using/measurements.md."""

import statistics
from collections import Counter
from collections.abc import Iterator, Sequence

from measurements import CURRENT, STATES, state_of
from model_programs import PROBES, load_cases
from report import number, table
from results import Record
from standings import figure

CLOSE = 0.25


def error_of(record: Record) -> float | None:
    measured, predicted = figure(record, "microseconds"), figure(record, "predicted_microseconds")
    return predicted / measured - 1 if measured and predicted else None


def summary_line(suite: str, records: Sequence[Record]) -> list[str]:
    states = Counter(map(state_of, records))
    current = (error_of(each) for each in records if state_of(each) == CURRENT)
    errors = [error for error in current if error is not None]
    line = [suite, *(str(states[state]) for state in STATES), str(len(errors))]
    if not errors:
        return [*line, "-", "-", "-"]
    sizes = [abs(error) for error in errors]
    close = sum(size <= CLOSE for size in sizes)
    return [*line, str(close), f"{statistics.median(sizes):.0%}", f"{max(errors, key=abs):+.0%}"]


def measurement_line(record: Record) -> list[str]:
    state, error = state_of(record), error_of(record)
    return [
        record["workload"],
        f"`{record['size']}`" if record["size"] else "",
        record["contender"],
        record["date"],
        state if state == CURRENT else f"**{state}**",
        number(figure(record, "microseconds")),
        number(figure(record, "predicted_microseconds")),
        "-" if error is None or state != CURRENT else f"{error:+.0%}",
    ]


def card_paragraphs(card: str, records: Sequence[Record]) -> Iterator[str]:
    suites: dict[str, list[Record]] = {}
    for record in records:
        suites.setdefault(record["suite"], []).append(record)
    yield f"### {card}"
    header = ["Suite", *map(str.capitalize, STATES), "Current and predicted", f"Within {CLOSE:.0%}"]
    summary = [summary_line(suite, members) for suite, members in suites.items()]
    yield table([*header, "Median error", "Worst"], summary)
    header = ["Size", "Code", "Date", "State", "Measured, µs", "Predicted, µs", "Error"]
    for suite, members in suites.items():
        yield table([suite.capitalize(), *header], list(map(measurement_line, members)), 5)


def probe_table() -> str:
    lines = [
        [case.name, case.each, ", ".join(f"`{name}`" for name in case.parameters) or "none yet"]
        for case in load_cases(PROBES)
    ]
    return table(["Probe", "One operation", "Bears on"], lines, 3)


def measurement_paragraphs(records: Sequence[Record]) -> Iterator[str]:
    timed = [record for record in records if record["microseconds"]]
    yield "## What has been measured"
    if not timed:
        yield "**Nothing has been timed on a GPU yet.** The file has no measurement."
    for card in sorted({record["device"] for record in timed}):
        yield from card_paragraphs(card, [each for each in timed if each["device"] == card])
    yield "## The probes"
    yield probe_table()
