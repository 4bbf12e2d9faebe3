"""CPU per call for one hot customer with two workers, against one worker."""

from harness import gateway, nginx, report
from harness.load import Load
from harness.rounds import alternate, ratios
from harness.session import Session


def run(session: Session) -> None:
    upstream = nginx.start_upstream(session)
    one = gateway.start(session, upstream, name="One worker")
    two = gateway.start(
        session, upstream, name="Two workers", cores=[session.cores.proxy, session.cores.load]
    )

    results = alternate(
        session, {each.process.name: (each, Load(each.add_customers(1), gateway.PATH)) for each in (one, two)}
    )
    one.stop_and_verify()
    two.stop_and_verify()

    report.medians(results)
    cpu = ratios(results["Two workers"], results["One worker"], lambda s: s.cpu_us_per_call)
    report.ratio("CPU per call against one worker", cpu, at_most=1.3, aim=1.1)
