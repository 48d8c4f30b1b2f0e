"""The file of all that was timed on a GPU. The report of a run has the same format.

docs/using/measurements.md describes the columns.
"""

import csv
import io
import re
import time
from collections.abc import Iterable, Sequence
from pathlib import Path

from device import SIMULATOR, Bench, Device
from measures import Row
from results import RESULTS, Record, Results, records_of

MEASUREMENTS = RESULTS / "measurements.csv"
WORKLOADS = "workloads"
CURRENT, STALE, UNCHECKED = STATES = ("current", "stale", "unchecked")

TEXT = (r"(?s).*", "")
NAME = (r"[^\n|]+", "a name on one line, without '|'")
TIME = (r"(\d{1,12}(\.\d+)?([eE][-+]?\d\d?)?)?", "a number such as 1234.5")
HASH = (r"([0-9a-f]{16})?", "16 hexadecimal digits")
# The pattern of each column, and how an error describes it.
COLUMNS = {
    "device": NAME,
    "architecture": (r"\d{2,3}", "a number such as 90"),
    "suite": NAME,
    "workload": NAME,
    "size": (r"[^\n|]*", "text on one line, without '|'"),
    "power": (r"([12]\d|30)?", "from 10 to 30"),
    "contender": NAME,
    "variant": TEXT,
    "ptx_hash": HASH,
    "ptx_hash_today": (rf"gone|{HASH[0]}", f"{HASH[1]}, or 'gone'"),
    "microseconds": TIME,
    "predicted_microseconds": TIME,
    "copy_microseconds": TIME,
    "to_ptx_ms": TIME,
    "driver_jit_ms": TIME,
    "kernels": (r"[\w$ ]*", "names with spaces between them"),
    "problem": TEXT,
    "skipped": TEXT,
    "build": TEXT,
    "date": (r"\d{4}-\d\d-\d\d", "a date such as 2026-12-31"),
}
FIGURES = [column for column, form in COLUMNS.items() if form is TIME]
KEY = ("device", "suite", "workload", "size", "contender")


def key_of(record: Record) -> tuple[str, ...]:
    return tuple(record[column] for column in KEY)


def state_of(record: Record) -> str:
    if not record["ptx_hash_today"]:
        return UNCHECKED
    return CURRENT if record["ptx_hash_today"] == record["ptx_hash"] else STALE


def new_record(device: Device, suite: str, fields: Record) -> Record:
    setting = {"device": device.name, "architecture": str(device.architecture), "suite": suite}
    today = {"ptx_hash_today": fields.get("ptx_hash", ""), "date": time.strftime("%F")}
    return dict.fromkeys(COLUMNS, "") | setting | today | fields


def measurements_of(rows: Sequence[Row], suite: str, bench: Bench) -> list[Record]:
    results = records_of(rows, bench)
    return [
        new_record(bench.device, suite, record | {"power": str(row.power or "")})
        for row in rows
        for record in results[row.name].values()
    ]


def check_header(header: list[str]) -> None:
    if not header:
        raise ValueError("the file is empty")
    missing = [column for column in COLUMNS if column not in header]
    if len(missing) == len(COLUMNS):
        found = f"and found {header[0][:40]!r}"
        raise ValueError(f"expected the names of the columns with commas between them, {found}")
    if missing:
        raise ValueError(f"the column '{missing[0]}' is missing")
    for place, column in enumerate(header):
        if column not in COLUMNS or column in header[:place]:
            fault = "there twice" if column in COLUMNS else "unknown"
            raise ValueError(f"column {place + 1}, {column!r}, is {fault}")


def parse_record(header: list[str], cells: list[str]) -> Record:
    if len(cells) != len(header):
        raise ValueError(f"expected {len(header)} cells, found {len(cells)}")
    record = dict(zip(header, cells, strict=True))
    for column, (pattern, description) in COLUMNS.items():
        if not re.fullmatch(pattern, record[column], re.ASCII):
            raise ValueError(f"{column} is {record[column]!r}, and must be {description}")
    if not record["microseconds"] and not record["problem"] and not record["skipped"]:
        raise ValueError("there is no time, and no reason for that")
    if record["microseconds"] and not record["ptx_hash"]:
        raise ValueError("a time needs the hash of its PTX")
    return record


def read_measurements(path: Path, may_be_rehearsed: bool = False) -> list[Record]:
    content = path.read_bytes()
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise ValueError(f"{path}:{line}: this is not UTF-8; save the file as that") from error
    reader = csv.reader(io.StringIO(text, newline=""), strict=True, skipinitialspace=True)
    lines = (cells for line in reader if any(cells := [cell.strip() for cell in line]))
    records: dict[tuple[str, ...], Record] = {}
    try:
        check_header(header := [cell.lower() for cell in next(lines, [])])
        for cells in lines:
            record = parse_record(header, cells)
            if record["device"].lower().startswith(SIMULATOR) and not may_be_rehearsed:
                raise ValueError("this is from a rehearsal on the simulator, and is no measurement")
            if records.setdefault(key_of(record), record) is not record:
                raise ValueError(f"an earlier line has the same {', '.join(KEY)}")
    except (csv.Error, ValueError) as error:
        raise ValueError(f"{path}:{max(reader.line_num, 1)}: {error}") from error
    return list(records.values())


def write_measurements(path: Path, records: Iterable[Record]) -> None:
    """A run that is killed leaves the file as it was."""
    unfinished = path.with_name(f"{path.name}.part")
    with unfinished.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, list(COLUMNS), lineterminator="\n")
        writer.writeheader()
        writer.writerows(records)
    unfinished.replace(path)


def replaces(new: Record, old: Record) -> bool:
    """An older report replaces nothing, and a contender that was skipped keeps its last time."""
    is_skipped = new["skipped"] and not new["microseconds"]
    return new["date"] >= old["date"] and not (is_skipped and old["microseconds"])


def merged(earlier: Iterable[Record], fresh: Iterable[Record]) -> list[Record]:
    records = {key_of(record): record for record in earlier}
    for new in fresh:
        old = records.setdefault(key_of(new), new)
        if replaces(new, old):
            # The same code on the same input needs no new prediction.
            kept = old["predicted_microseconds"] if new["ptx_hash"] == old["ptx_hash"] else ""
            predicted = new["predicted_microseconds"] or kept
            records[key_of(new)] = new | {"predicted_microseconds": predicted}
    return list(records.values())


def add_measurements(path: Path, fresh: Sequence[Record]) -> None:
    """Only a report may hold a rehearsal."""
    is_report = path.resolve() != MEASUREMENTS
    if not is_report and any(record["device"].startswith(SIMULATOR) for record in fresh):
        raise ValueError(f"{path} is for times on a GPU, and this is the simulator")
    earlier = read_measurements(path, is_report) if path.exists() else []
    write_measurements(path, merged(earlier, fresh))


def results_on(card: str, suite: str, records: Iterable[Record]) -> Results:
    """For the tables of speed: each workload at the size of its latest run.

    A stale time counts as skipped. If it were left out, heddle could win by its absence.
    """
    own = [each for each in records if (each["device"], each["suite"]) == (card, suite)]
    sizes = {each["workload"]: each["size"] for each in sorted(own, key=lambda each: each["date"])}
    withdrawn = dict.fromkeys(FIGURES, "") | {"skipped": "its time is stale"}
    results: Results = {}
    for each in own:
        if each["size"] == sizes[each["workload"]]:
            shown = each | withdrawn if state_of(each) == STALE else each
            results.setdefault(each["workload"], {})[each["contender"]] = shown
    return results
