"""What holding each call's price costs while the balance is ample: `prevent` against `forgive`."""

from harness import gateway, nginx, report
from harness.load import Load
from harness.rounds import alternate, ratios
from harness.session import Session

CUSTOMERS = 1000
TARGET = 0.9


def run(session: Session) -> None:
    upstream = nginx.start_upstream(session)
    contenders = {}
    for rule in ("forgive", "prevent"):
        plan = f'[plans.measured]\noverdraft = "{rule}"\n'
        paystile = gateway.start(session, upstream, name=rule, tables=gateway.ROUTES + plan)
        contenders[rule] = (paystile, Load(paystile.add_customers(CUSTOMERS, plan="measured"), gateway.PATH))

    results = alternate(session, contenders)
    for paystile, _ in contenders.values():
        paystile.stop_and_verify()

    ours, peers = results["prevent"], results["forgive"]
    report.medians(results)
    report.ratio(
        "Calls/s against forgive", ratios(ours, peers, lambda s: s.calls_per_second), at_least=TARGET
    )
    report.ratio("CPU per call against forgive", ratios(ours, peers, lambda s: s.cpu_us_per_call))
