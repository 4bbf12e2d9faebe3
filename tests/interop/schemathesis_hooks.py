"""What schemathesis loads when test_schemathesis.py runs it."""

import schemathesis
from schemathesis.openapi.checks import RejectedPositiveData

# A value that fits the description may still be refused, but only in these fields.
BEYOND_A_SCHEMA = {
    # It must be in the config or the database.
    *("plan", "route", "routes", "prices", "customer_id", "cursor", "invite_code", "amount"),
    # It depends on the clock, the balance or another field.
    *("expires_at", "from", "to", "credits", "key", "key_sha256", "cap_every", "filter"),
    # It must be one line that is not blank, an e-mail address or a duration.
    *("name", "external_id", "reason", "reference", "q", "email", "grace"),
}


@schemathesis.hook
def before_call(context, case, kwargs):
    # The description leaves a refund's filter open. This period has no calls that other operations need.
    if isinstance(case.body, dict) and case.body.get("filter") == {}:
        case.body["filter"] = {"from": "2001-01-01", "to": "2001-01-31"}


@schemathesis.hook
def filter_failure(context, failure, case, response):
    if isinstance(failure, RejectedPositiveData) and response.status_code == 400:
        problem = response.json()
        # JSON Schema cannot tell 5.0 from 5, so the description says in words that only the second will do.
        return problem.get("field") not in BEYOND_A_SCHEMA and "floating point" not in problem["detail"]
    if isinstance(failure, RejectedPositiveData) and response.status_code == 402:
        # A charge may be more than the balance.
        return not case.operation.path.endswith("/charges")
    return True


@schemathesis.hook
def after_call(context, case, response):
    if response.status_code < 300:
        with open("succeeded", "a") as file:
            print(case.operation.label, file=file)
