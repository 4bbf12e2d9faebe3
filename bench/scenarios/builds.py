"""CPU per call against that of --baseline, another build; without one, against itself, to show the noise."""

from dataclasses import replace

from harness import gateway, nginx, report
from harness.load import Load
from harness.rounds import ratios, together
from harness.session import Session

CUSTOMERS = 1000


def run(session: Session) -> None:
    upstream = nginx.start_upstream(session)
    ours = gateway.start(session, upstream, name="This build")
    baseline = gateway.start(replace(session, binary=session.baseline), upstream, name="Baseline")
    results = together(
        session,
        {
            each.process.name: (each, Load(each.add_customers(CUSTOMERS), gateway.PATH))
            for each in (ours, baseline)
        },
    )
    ours.stop_and_verify()
    baseline.stop_and_verify()

    report.facts({"Build": str(session.binary), "Baseline": str(session.baseline)})
    report.medians(results)
    cpu = ratios(results["This build"], results["Baseline"], lambda sample: sample.cpu_us_per_call)
    report.ratio("CPU per call against the baseline", cpu, at_most=0.97)
