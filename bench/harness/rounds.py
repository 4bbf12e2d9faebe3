"""Alternating rounds, so that a machine whose speed drifts treats every contender alike."""

import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from statistics import median, median_high

from harness.load import Load, Sample, measure
from harness.server import Server
from harness.session import Session

WARM_UP_SECONDS = 1
LONGEST_WARM_UP_SECONDS = 64

Results = Mapping[str, Sequence[Sample]]


def warm_up(session: Session, server: Server, load: Load) -> None:
    """Goes on until every key has been used, so that no round pays for a first look-up."""
    seconds = WARM_UP_SECONDS
    while measure(session, server, load, seconds).calls < len(load.keys):
        if seconds >= LONGEST_WARM_UP_SECONDS:
            raise server.process.failure(f"did not answer {len(load.keys):,} calls in {seconds} s")
        seconds *= 2


def alternate(session: Session, contenders: Mapping[str, tuple[Server, Load]]) -> Results:
    """Returns each contender's samples, one a round."""
    for server, load in contenders.values():
        warm_up(session, server, load)
    return take_turns(session, {name: partial(measure, session, *each) for name, each in contenders.items()})


def alternate_in_slices(session: Session, contenders: Mapping[str, tuple[Server, Load]]) -> Results:
    """The same with a turn each second, which is the shortest that wrk runs for.

    Each turn starts again at the first key, so this is only for loads that use all their keys in a second.
    """
    slices = alternate(replace(session, rounds=session.rounds * session.seconds, seconds=1), contenders)
    starts = range(0, session.rounds * session.seconds, session.seconds)
    return {
        name: [_joined(samples[start : start + session.seconds]) for start in starts]
        for name, samples in slices.items()
    }


def _joined(slices: Sequence[Sample]) -> Sample:
    return Sample(
        calls=sum(each.calls for each in slices),
        seconds=sum(each.seconds for each in slices),
        cpu_seconds=sum(each.cpu_seconds for each in slices),
        p50_us=median_high(each.p50_us for each in slices),
        p99_us=median_high(each.p99_us for each in slices),
        cores=slices[0].cores,
    )


def take_turns(session: Session, contenders: Mapping[str, Callable[[int], Sample]]) -> Results:
    """For any kind of load, with no warm-up. A contender is given the seconds to measure for."""
    results: dict[str, list[Sample]] = {name: [] for name in contenders}
    order = list(contenders)
    for number in range(1, session.rounds + 1):
        for name in order:
            results[name].append(contenders[name](session.seconds))
        rates = ", ".join(f"{name} {samples[-1].calls_per_second:,.0f}" for name, samples in results.items())
        print(f"round {number}/{session.rounds}, calls/s: {rates}", file=sys.stderr)
        order.reverse()
    return results


def together(session: Session, contenders: Mapping[str, tuple[Server, Load]]) -> Results:
    """All at once on the one core, so that a change in the machine's speed meets all alike.

    Only CPU per call is comparable.
    """
    for server, load in contenders.values():
        warm_up(session, server, load)

    results: dict[str, list[Sample]] = {name: [] for name in contenders}
    with ThreadPoolExecutor(len(contenders)) as threads:
        for _ in range(session.rounds):
            running = [
                threads.submit(measure, session, *each, session.seconds) for each in contenders.values()
            ]
            for samples, sample in zip(results.values(), running, strict=True):
                samples.append(sample.result())
    return results


def ratios(ours: Sequence[Sample], peers: Sequence[Sample], figure: Callable[[Sample], float]) -> list[float]:
    return [figure(our) / figure(peer) for our, peer in zip(ours, peers, strict=True)]


def median_of(samples: Sequence[Sample], figure: Callable[[Sample], float]) -> float:
    return median(map(figure, samples))
