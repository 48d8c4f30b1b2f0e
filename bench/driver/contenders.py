"""Runs heddle and every variant of every peer on a workload, and keeps the best that are right."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from cache import NotCached
from device import Bench
from measures import HEDDLE, Measure, Row
from peer import Peer
from process import say
from with_cub import Cub
from with_futhark import Futhark
from with_heddle import Heddle, own_program
from with_tensor import Cublas, Inductor, PyTorch, Triton
from workloads import Workload

PEERS: list[type[Peer]] = [
    Cub,
    Futhark,
    Triton,
    Inductor,
    PyTorch,
    Cublas,
]

Attempts = list[tuple[str, Measure]]  # Each variant that ran, with its contender's name.


@contextmanager
def noting_trouble(row: Row, contender: str, variant: str = "") -> Iterator[None]:
    try:
        yield
    except NotCached as reason:
        row.skips[contender] = str(reason)
    except ChildProcessError as error:
        say(f"{contender} failed on {row.name}: {error}")
        row.add_problem(contender, variant, f"failed: {str(error).splitlines()[0]}")


def keep_best(row: Row, attempts: Attempts) -> None:
    """The right result is the one that most contenders give. If they are split, none is right."""
    given = {(contender, measure.digest) for contender, measure in attempts}
    votes = Counter(digest for _, digest in given)
    leading = [digest for digest, count in votes.items() if count == max(votes.values())]
    for contender, measure in sorted(attempts, key=lambda pair: pair[1].microseconds):
        if len(leading) > 1:
            row.add_problem(contender, measure.variant, "disagrees with another")
        elif measure.digest != leading[0]:
            row.add_problem(contender, measure.variant, "is wrong")
        else:
            row.measures.setdefault(contender, measure)


class Contenders:
    def __init__(self, bench: Bench, heddle: Heddle | None, peers: list[Peer]) -> None:
        self.bench = bench
        self.heddle = heddle
        self.peers = peers

    def prepare(self, workloads: list[Workload]) -> None:
        """What a peer cannot prepare is reported with the workloads that need it."""
        for peer in self.peers:
            try:
                peer.prepare(workloads)
            except NotCached:
                continue
            except ChildProcessError as error:
                say(f"{peer.name} failed to prepare: {error}")

    def measure(self, workload: Workload) -> Row:
        say(workload.name)
        row = Row(workload.name, workload.size, power=workload.power)
        attempts: Attempts = []
        if self.heddle:
            with noting_trouble(row, HEDDLE):
                attempts.append((HEDDLE, self.heddle.measure(own_program(workload), workload)))
        for peer in self.peers:
            with noting_trouble(row, peer.name):
                for variant in peer.variants(workload):
                    with noting_trouble(row, peer.name, variant):
                        attempts.append((peer.name, peer.measure(workload, variant)))
        keep_best(row, attempts)
        for peer in self.peers:
            best = row.measures.get(peer.name)
            if best and self.bench.is_timed:
                best.ptx_hash = peer.hash_of(workload, best.variant)
            elif best:
                with noting_trouble(row, peer.name, best.variant), suppress(NotCached):
                    best.compile_seconds = peer.compile_seconds(workload, best)
        return row


def choose_contenders(bench: Bench, only: str | None) -> Contenders:
    """With `only`, the other peers come from the cache, which holds no times of a GPU."""
    obstacle = f"--only {only} was given, and the cache does not have it"
    peers = [
        peer(bench, None if only in (None, peer.name.lower()) else obstacle)
        for peer in PEERS
        if only in (None, peer.name.lower()) or not bench.is_timed
    ]
    return Contenders(bench, Heddle(bench) if only in (None, HEDDLE) else None, peers)
