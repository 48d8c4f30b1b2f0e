"""Which of the variants in bench/cub/ are tried on a workload.

A variant is left out only where another is sure to beat it, or where it cannot run at all. Such
runs would take most of the benchmark's time: think of a block for each of a million tiny rows.
"""

import math
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from draws import draw_lengths
from workloads import BENCH, Argument, Workload

SOURCES = BENCH / "cub"
VARIANT = re.compile(r"^VARIANT\((\w+)\) \{\n.*?^\}\n", re.MULTILINE | re.DOTALL)

# Programs that are another spelling of one that has variants.
SPELLINGS = {
    "positives": "filter",
    "channels_flat": "channel_sums",
    "channels_nested": "channel_sums",
}

# The least and the greatest length for which each is tried: see `lengths_of`.
RANGES = {
    "row_sums_by_thread": (1, 16),
    "row_sums_by_tile": (1, 128),
    "row_sums_by_warp": (64, 2**13),
    "row_sums_by_segmented_reduce": (512, 2**18),
    "row_sums_by_chunk": (2**12, math.inf),
    "row_scans_by_thread": (1, 16),
    "row_scans_by_tile": (1, 128),
    "row_scans_by_warp": (64, 2**13),
    "row_scans_by_block": (2**12, 2**18),
    "row_scans_by_call": (2**20, math.inf),
    "softmax_by_warp": (1, 1024),
    "softmax_by_block": (512, 2**16),
    "softmax_by_chunk": (2**13, math.inf),
    "layer_norm_by_warp": (1, 1024),
    "layer_norm_by_block": (512, 2**16),
    "layer_norm_by_chunk": (2**13, math.inf),
    "transposed_by_strip": (1, 64),
    "transposed_by_square": (16, math.inf),
    # CUB's own histogram gives every block a copy of all the bins, in global memory above 256.
    "histogram_by_even_levels": (1, 2**13),
    "histogram_by_shared_atomics": (1, 12288),
    "histogram_by_global_atomics": (257, math.inf),
    "histogram_by_cached_atomics": (12289, math.inf),
    "sorted_rows_by_warp": (1, 256),
    "sorted_rows_by_one_sort": (257, math.inf),
    "sorted_rows_by_segmented_radix_sort": (1024, math.inf),
    "sorted_segments_by_segmented_radix_sort": (1024, math.inf),
}

# The threads that each segment of a ragged workload gets.
THREADS = {"thread": 1, "8_lanes": 8, "warp": 32, "block": 128, "segmented_reduce": 256}
# A merge path is better if some of them go through more elements than this, or if many get none.
MOST_FOR_A_THREAD = 4096


@dataclass(frozen=True)
class Lengths:
    mean: float
    longest: int
    are_ragged: bool = False


@cache
def sources() -> dict[str, Path]:
    """The file of every variant."""
    files = sorted(SOURCES.glob("*.cu"))
    return {name: file for file in files for name in VARIANT.findall(file.read_text())}


def text_with_only(variant: str) -> str:
    text = sources()[variant].read_text()
    return VARIANT.sub(lambda found: found[0] if found[1] == variant else "", text)


@cache
def segment_lengths(offsets: Argument) -> Lengths:
    if offsets.draw == "offsets":
        distribution, total = offsets.words
        lengths = draw_lengths(distribution, int(total), np.random.default_rng(0))
    else:
        lengths = np.diff([int(word) for word in offsets.words])
    return Lengths(float(lengths.mean()), int(lengths.max()), are_ragged=True)


def lengths_of(name: str, first: Argument) -> Lengths:
    """Those of the segments or rows. Of a transpose its short axis, and of a histogram its bins."""
    if name == "histogram":
        length = int(first.words[0])
    elif name == "transposed":
        length = min(first.shape)
    elif first.type == "i64":
        return segment_lengths(first)
    else:
        length = first.shape[-1]
    return Lengths(length, length)


def is_worth_trying(variant: str, workload: Workload) -> bool:
    name, _, method = variant.partition("_by_")
    if not method:
        return True
    lengths = lengths_of(name, workload.arguments[0])
    if lengths.are_ragged and (threads := THREADS.get(method)):
        has_work = threads == 1 or lengths.mean >= threads
        return has_work and lengths.longest <= threads * MOST_FOR_A_THREAD
    least, greatest = RANGES.get(variant, (0, math.inf))
    return least <= lengths.mean <= greatest


def variants_of(workload: Workload) -> list[str]:
    entry = workload.program.rpartition(".")[2]
    name = SPELLINGS.get(entry, entry)
    own = (variant for variant in sources() if variant.partition("_by_")[0] == name)
    return [variant for variant in own if is_worth_trying(variant, workload)]
