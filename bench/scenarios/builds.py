"""CPU per call against that of --baseline, another build; without one, against itself, to show the noise."""

from harness import gateway, nginx, report
from harness.baseline import BASELINE, OURS, compare
from harness.rounds import ratios, together
from harness.session import Session


def run(session: Session) -> None:
    upstream = nginx.start_upstream(session)
    results = compare(session, lambda build, name: gateway.start(build, upstream, name=name), together)
    cpu = ratios(results[OURS], results[BASELINE], lambda sample: sample.cpu_us_per_call)
    report.ratio("CPU per call against the baseline", cpu, at_most=0.97)
