"""What the benchmark prints. Tables are Markdown, ready for the docs."""

from collections.abc import Callable, Mapping, Sequence
from statistics import median

from harness.load import Sample
from harness.rounds import Results, median_of, ratios

# A peer that uses less of its core was held back by something else, which flatters the ratio.
BUSY_CORE = 0.9

COLUMNS: Mapping[str, tuple[Callable[[Sample], float], str]] = {
    "Calls/s": (lambda sample: sample.calls_per_second, ",.0f"),
    "CPU µs/call": (lambda sample: sample.cpu_us_per_call, ".1f"),
    "Core used": (lambda sample: sample.core_share, ".0%"),
    "p50 µs": (lambda sample: sample.p50_us, ",.0f"),
    "p99 µs": (lambda sample: sample.p99_us, ",.0f"),
}


def facts(values: Mapping[str, str]) -> None:
    for name, value in values.items():
        print(f"{name + ':':<10}{value}")


def medians(results: Results) -> None:
    rows = [
        [name, *(format(median_of(samples, figure), style) for figure, style in COLUMNS.values())]
        for name, samples in results.items()
    ]
    table(["Median", *COLUMNS], rows)


def table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    """The first column holds names, the others figures."""
    first, *others = (max(map(len, column)) for column in zip(headings, *rows, strict=True))
    rule = ["-" * first, *("-" * (width - 1) + ":" for width in others)]
    print()
    for name, *figures in (headings, rule, *rows):
        cells = [name.ljust(first), *map(str.rjust, figures, others)]
        print(f"| {' | '.join(cells)} |")
    print()


def against(
    results: Results, ours: str, peer: str, *, at_least: float | None = None, aim: float | None = None
) -> None:
    """Compares calls a second, which the targets are for, and CPU per call."""
    pair, label = (results[ours], results[peer]), f"{ours} against {peer}"
    ratio(f"{label}, calls/s", ratios(*pair, lambda s: s.calls_per_second), at_least=at_least, aim=aim)
    ratio(f"{label}, CPU per call", ratios(*pair, lambda s: s.cpu_us_per_call))
    if at_least is not None and (share := median_of(results[peer], lambda s: s.core_share)) < BUSY_CORE:
        print(f"INCONCLUSIVE for calls/s: {peer} used only {share:.0%} of its core; go by CPU per call.")


def ratio(
    label: str,
    per_round: Sequence[float],
    *,
    at_least: float | None = None,
    at_most: float | None = None,
    aim: float | None = None,
) -> None:
    middle = median(per_round)
    line = f"{label}: {middle:.2f}× (rounds {min(per_round):.2f} to {max(per_round):.2f})"
    if at_least is not None:
        line += _targets("at least", "×", at_least, aim, lambda bound: middle >= bound)
    if at_most is not None:
        line += _targets("at most", "×", at_most, aim, lambda bound: middle <= bound)
    print(line)


def rate(label: str, figure: float, at_least: int) -> None:
    print(f"{label}: {figure:,.0f}" + _targets("at least", "", at_least, None, lambda bound: figure >= bound))


def limit(label: str, value: float, unit: str, *, under: float, aim: float | None = None) -> None:
    targets = _targets("under", f" {unit}", under, aim, lambda bound: value < bound)
    print(f"{label}: {value:.1f} {unit}{targets}")


def _targets(relation: str, unit: str, must: float, aim: float | None, meets: Callable[[float], bool]) -> str:
    text = f"; must be {relation} {must:,g}{unit}: {'met' if meets(must) else 'MISSED'}"
    if aim is not None:
        text += f"; aim {aim:,g}{unit}: {'met' if meets(aim) else 'not met'}"
    return text
