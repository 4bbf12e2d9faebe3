"""CPU per call against that of --baseline, another build; without one, against itself, to show the noise."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from harness import gateway, nginx, report
from harness.load import Load, Sample, measure
from harness.rounds import ratios, warm_up
from harness.session import Session

CUSTOMERS = 1000


def run(session: Session) -> None:
    upstream = nginx.start_upstream(session)
    ours = gateway.start(session, upstream, name="This build")
    baseline = gateway.start(replace(session, binary=session.baseline), upstream, name="Baseline")
    cases = [(each, Load(each.add_customers(CUSTOMERS), gateway.PATH)) for each in (ours, baseline)]
    for paystile, load in cases:
        warm_up(session, paystile, load)

    # Both at once on the one core, so that a change in the machine's speed meets both alike.
    results: dict[str, list[Sample]] = {paystile.process.name: [] for paystile, _ in cases}
    with ThreadPoolExecutor(len(cases)) as threads:
        for _ in range(session.rounds):
            running = [threads.submit(measure, session, each, load, session.seconds) for each, load in cases]
            for samples, sample in zip(results.values(), running, strict=True):
                samples.append(sample.result())
    ours.stop_and_verify()
    baseline.stop_and_verify()

    report.facts({"Build": str(session.binary), "Baseline": str(session.baseline)})
    report.medians(results)
    cpu = ratios(results["This build"], results["Baseline"], lambda sample: sample.cpu_us_per_call)
    report.ratio("CPU per call against the baseline", cpu, at_most=0.97)
