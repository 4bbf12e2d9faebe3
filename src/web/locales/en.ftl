## Frame

sections = Sections
overview = Overview
customers = Customers
usage = Usage
attention = Needs attention
statements = Statements
prices = Prices
keys = Keys
sample-data = This is a demo. Its customers and their history are sample data.
error-title = That did not work
back-to-start = Back to the start
other-origin = This form was sent from another site, so nothing was changed.
any = Any
newest = Newest
older = Older
copy = Copy
copied = Copied
export = Export CSV
filter = Filter
more-filters = More filters
search = Search
show = Show
save = Save
edit = Edit

## Signing in

sign-in = Sign in
sign-out = Sign out
console-sign-in = Sign in to the console
portal-sign-in = Sign in to your account
token-hint = PAYSTILE_ADMIN_TOKEN, or the text of paystile.token.
api-key = API key
api-key-hint = Or open the sign-in link that you were sent.
have-a-code = I have an invite code
join = Enter your invite code
code-hint = { $digits } digits.
see-plan = See the plan
too-many-guesses = Too many wrong codes. Try again in a minute.

## Fields

field-token = Admin token
field-name = Name
field-email = E-mail
field-plan = Plan
field-invite_code = Invite code
field-external_id = External id
field-credits = Credits
field-reason = Reason
field-expires_at = Last day ({ $zone })
field-cap = Spending cap
field-routes = Routes
field-q = Name, e-mail or code
field-customer = Customer id
field-key = Key id
field-route = Route
field-method = Method
field-status = Status (404, 5xx)
field-outcome = Outcome
field-idempotency_key = Idempotency key
field-from = From ({ $zone })
field-to = To ({ $zone })
field-min_duration_ms = Slower than (ms)
field-credit_limit = Credit limit
field-amount = Amount paid ({ $currency })
field-reference = Reference
from-time = From ({ $zone })
to-time = Before ({ $zone })

## Columns

time = Time
day = Day ({ $zone })
customer = Customer
request = Request
status = Status
outcome = Outcome
price = Price
charged = Charged
duration = Duration
actions = Actions
balance = Balance
kind = Kind
remaining = Left
expires = Expires
key = Key
routes = Routes
spent-of-cap = Spent / cap
ends = Ends
total = Total
amount-paid = Paid
refunded = Refunded

## Overview

calls = Calls
credits = Credits
error-rate = Error rate
latency = Mean latency
unit-calls = per day
unit-credits = charged per day
unit-error-rate = % of calls
unit-latency = ms per call
no-calls-in-period = No calls in this period
as-table = Show as a table
last-days = { $days } days
top-customers = Top customers
top-routes = Top routes
revenue = Revenue
cost = Cost
margin = Margin
unit-revenue = { $currency } earned per day
unit-cost = { $currency } per day
credits-refunded = Credits refunded
by-route = Revenue by route
by-day = Show by day
other-revenue = Repayments, subscriptions and other routes
revenue-rule = Charged and refunded are in credits. Revenue is earned when paid credits are spent, and when a repayment is recorded.
owed-now = Owed now
largest-debts = Largest debts
nothing-owed = No customer owes anything.
upstreams = Upstreams, on this node
no-upstreams = The config has no upstream.
breaker = Breaker
failure-rate = Failure rate
bulkhead = Bulkhead slots
waiting = Waiting
breaker-closed = Closed
breaker-open = Open
breaker-half_open = Half open
breaker-forced_open = Forced open
force-open = Force open
force-open-confirm = Refuse every call to this upstream until you close the breaker?
close-breaker = Close

## Customers

no-customers = No customers found.
new-customer = New customer
edit-customer = Edit customer
create-customer = Create customer
opening-credits = Opening credits
invite-hint = { $digits } digits, or “auto” for a free code. Optional.
external-id-hint = The customer's id in your own system. Optional.
status-active = Active
status-suspended = Suspended
suspend = Suspend
suspend-confirm = Refuse this customer's calls and sign them out?
activate = Reactivate
make-link = Sign-in link
link-works-once = Send this link to the customer. It works once, within 24 hours.
recent-calls = Recent calls
all-calls = All calls
credit-limit-hint = How many credits the customer may owe, to be invoiced later. 0 or blank for prepaid only.
owed = Owed
you-owe = You owe
repayments = Repayments
no-repayments = No repayments yet.
new-repayment = Record a repayment
record = Record
credits-repaid = Credits repaid
repay-hint = At most { $credits }.
repayment-amount-hint = It counts as revenue today. Blank to write the debt off.
reference-hint = Such as the invoice's number. Each is recorded once.

## Credits

grants = Grants
no-grants = No credits have been granted yet.
new-grant = Grant credits
grant = Grant
expire-grant = Expire
expire-grant-confirm = Take away what is left of this grant?
kind-manual = Manual
kind-allowance = Allowance
kind-payment = Payment
kind-refund = Refund
opening = Opening
expired = Expired
closing = Closing
forgiven = Forgiven
statement-rule = In credits. Opening + the four kinds of grant − charged − expired = closing. Forgiven is what served calls cost beyond the balance, and is no part of that sum.
statement-rule-borrowed = In credits. Opening + the four kinds of grant + borrowed − charged − expired = closing. Forgiven is what served calls cost beyond the balance and the credit limit, and is no part of that sum.
last-month = Last month
debts = Invoiced use
borrowed = Borrowed
repaid = Repaid
debts-rule = In credits. Repaid includes refunds that lowered a debt. Owed is as of the end of the period.
money = Money
money-rule = What was paid and is not yet earned. Opening + sold − earned − expired − returned = closing.
money-opening = Opening
money-sold = Sold
money-earned = Earned
money-expired = Expired
money-returned = Returned
money-closing = Closing
grant-amount-hint = Blank for a gift, which earns nothing.
worth = { $money } at list price
calls-30 = Calls, 30 days
credits-30 = Credits, 30 days
buy-credits = Buy credits
manage-subscription = Manage subscription
pack = { $credits } credits · { $label }
expiring = Credits that expire
nothing-expires = None of your credits expire.
next-allowance = Next allowance
renews = It renews on
no-allowance = Your plan has no allowance.
allowance-day = { $credits } credits every day, at midnight in { $zone }. What is left does not carry over.
allowance-month = { $credits } credits on the first of every month, in { $zone }. What is left does not carry over.
credits-a-call = Credits per call
price-a-call = Price per call
one-credit = 1 credit
in-credits = { $credits } credits
credit-is-worth = One credit is { $money }.
per-million = + { $money } per million { $tokens }
tokens-input = input tokens
tokens-cached_input = cached input tokens
tokens-cache_write = cache write tokens
tokens-output = output tokens
per-unit = + { $credits } per { $per } of { $unit }
per-bytes = + { $credits } per { $per } bytes ({ $unit })
per-seconds = + { $credits } per { $per } s ({ $unit })
at-most = at most { $credits }
without-counts = { $credits } if the response has no counts
needs-balance = needs a balance of { $credits }
no-routes = This plan has no routes.
errors-are-free = Server errors and timeouts are never charged.

## Keys

no-keys = No keys yet.
new-key = New key
create-key = Create key
cap-every-day = today
cap-every-month = this month
cap-hint = The most credits it may ever spend. Optional.
routes-hint = Names, with commas between. Blank for all.
all-routes = All
key-active = Active
key-ended = Ended
key-shown-once = Copy this key now. It is not shown again.
rotate = Rotate
rotate-confirm = Make a new key with the same limits? The old one works for 24 more hours, unless you revoke it.
revoke = Revoke
revoke-confirm = Stop this key from working, at once and for good?
limited-key = You signed in with a limited key, so you can rotate or revoke only that one.

## Calls

call = Call
no-calls = No calls found.
details = Details
transaction-id = Transaction id
attempts = Attempts
client-ip = Caller's address
outcome-served = Served
outcome-not_charged = Not charged
outcome-upstream_error = API error
outcome-timeout = Timed out
outcome-refused = Refused
outcome-replayed = Replayed
outcome-streaming = Streaming
outcome-interrupted = Interrupted
outcome-unknown = Unknown
outcome-undone = Undone
why-charged = Why was this call charged?
why-free = Why was this call not charged?
why-served = The API answered { $status }, which is billable. On the plan “{ $plan }”, the price in credits of this call to “{ $route }” was { $price }, and the account was charged { $charged }.
why-cancelled = The caller left after the API had been sent the request. On the plan “{ $plan }”, the price in credits of this call to “{ $route }” was { $price }, and the account was charged { $charged }.
why-not_enforced = The plan “{ $plan }” does not charge yet. The price would have been { $price }.
why-not_charged = The API answered { $status }, which this route does not charge for.
why-upstream_error = The API failed, and server errors are never charged.
why-timeout = The API did not answer in time, and timeouts are never charged.
why-refused = The gateway refused the call with { $status }, and refusals are never charged.
why-replayed = It repeated an earlier call's idempotency key, and got that call's answer for free.
why-streaming = The answer is still streaming. It is charged when it ends.
why-interrupted = The gateway could not see the call through, so it is free.
why-unknown = It is not known whether this call took effect. It is charged only if it did.
why-undone = The call could not be confirmed, so it was undone.
why-later-charge = The API's operator charged { $charged } for work that was measured after its call.
why-metered = The route is metered, so its price follows the units that are listed below.
why-forgiven = The balance could not cover the other { $forgiven }, which was forgiven.
reason-error_in_body = The answer began well, but then said that the call had failed.
reason-estimated = The caller left before the end, so the tokens were estimated from the text that had passed.
reason-no_matching_route = The request matched no route of this path.
reason-fallback_price = The answer did not say how many units were used, so the route's fallback price applied.
reason-insufficient_credits = The balance did not cover the price.
reason-key_cap_reached = The key had reached its spending cap.
reason-plan_not_configured = The server that took the call did not know the plan.
reason-rate_limited = The plan's rate limit was reached.
reason-retried = A later call with the same idempotency key took its place.
refund = Refund
refund-confirm = Refund these credits? The call cannot be refunded again.
was-refunded = { $refunded } of { $charged } refunded on
refund-hint = At most { $credits }. A call is refunded only once.
refunded-part = { $credits } refunded
refund-these = Refund these calls…
refund-needs-period = To refund many calls at once, filter by both a start and an end.
refund-preview = Preview of the refund
which-calls = Which calls
refund-all-rule = Nothing has been refunded yet. Calls that were free or have a refund are left out. Each customer gets one refund, which first lowers what it owes. This cannot be undone.
refund-all = Refund them all
nothing-to-refund = None of these calls has anything to refund.
refunded-all = The calls were refunded.
back-to-calls = Back to the calls

## Needs attention

open-calls = Calls with an unknown outcome
no-open-calls = Every call's outcome is known.
happened = It happened
happened-confirm = Charge this call?
did-not-happen = It did not
did-not-happen-confirm = Leave this call free, and let it be sent again?
open-webhooks = Undelivered webhooks
no-open-webhooks = Every webhook has been delivered.
event = Event
destination = Destination
last-error = Last error
delivery-pending = Pending
delivery-failing = Retrying
delivery-failed = Failed
resend = Send again
open-payments = Payments to check
no-open-payments = Every payment has found its customer.
checkout = Session or invoice
amount = Amount
unmatched-unknown_customer = It names no customer.
unmatched-unknown_pack = Its link is no pack of the config.
unmatched-no_payment_required = It needed no payment, as with a 100% coupon.
unmatched-balance_full = The balance is full.
unmatched-no_subscription = It belongs to no subscription.
unmatched-unknown_subscription = Its subscription has no customer yet.
unmatched-no_new_period = It pays for no new period, as with a proration.
unmatched-period_over = The period that it pays for is over.
payment-test_payment = It is a test payment, so no money was booked.
payment-other_currency = It is in another currency, so no money was booked.
payment-no_amount = It has no amount, so no money was booked.
payment-already_spent = It was refunded or disputed, but { $credits } of its credits were already spent or expired.
payment-already_earned = It was refunded or disputed, but has no credits to take back.
assign = Assign
assign-payment = Assign a payment
customer-id-hint = It starts with cus_, and is on the customer's page.
pack-hint = Leave it blank for the credits of the payment's pack.
dismiss = Dismiss
dismiss-confirm = Set this payment aside without granting credits?

## After a form

done-created = The customer was created.
done-saved = Your changes were saved.
done-suspended = The customer is suspended.
done-active = The customer is active again.
done-granted = The credits were granted.
done-repaid = The repayment was recorded.
done-expired = The grant has expired.
done-revoked = The key was revoked.
done-refunded = The call was refunded.
done-resolved = The call was resolved.
done-resent = The webhook is being sent again.
done-dismissed = The payment was dismissed.
done-forced-open = The breaker is forced open.
done-closed = The breaker is closed.

## Problems, by code and field. Without a line here, the engine's English is shown.

problem-not_found-code = No plan has this code. Check it and try again.
problem-not_found = There is nothing at this address. Check it and try again.
problem-method_not_allowed = This address is not a page that can be opened like this.
problem-conflict-credits = That is more than the customer owes.
