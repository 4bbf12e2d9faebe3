# Prometheus alert rules. List this file under `rule_files`, and scrape each node's admin address with the token from
# `paystile operator create Prometheus --role metrics`:
#
#   - job_name: paystile
#     authorization: { credentials_file: /etc/prometheus/paystile-metrics.token }
#     static_configs: [{ targets: ["127.0.0.1:8081"] }]

groups:
  - name: paystile
    rules:
      - alert: PaystileDown
        expr: up{job="paystile"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot be scraped."

      - alert: PaystileStoreUnavailable
        expr: rate(paystile_errors_total{code="store_unavailable"}[5m]) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} refuses calls, since it cannot write its books."

      - alert: PaystileJournalBacklog
        expr: paystile_journal_backlog_bytes > 8 * 1024 * 1024
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "SQLite is falling behind the charges on {{ $labels.instance }}. Check its disk."

      - alert: PaystileStoreRejectsCalls
        expr: increase(paystile_store_rejections_total[1h]) > 0
        labels: { severity: critical }
        annotations:
          summary: "The database rejects calls of {{ $labels.instance }}. Its log has their rows, and the cause."

      - alert: PaystileConfigsDiffer
        expr: paystile_nodes_with_other_config > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Other nodes' routes or plans differ from those of {{ $labels.instance }}."

      - alert: PaystileBreakerOpen
        # A breaker that keeps failing alternates between these two states.
        expr: sum without (state) (paystile_breaker_state{state=~"open|half_open"}) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "The breaker of upstream {{ $labels.upstream }} has not closed on {{ $labels.instance }}."

      - alert: PaystileCallsFailing
        expr: |
          sum by (route) (rate(paystile_calls_total{outcome=~"upstream_error|timeout"}[5m]))
            / sum by (route) (rate(paystile_calls_total[5m])) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls to route {{ $labels.route }} fail upstream."

      - alert: PaystileUpstreamSaturated
        expr: rate(paystile_errors_total{code="upstream_busy"}[5m]) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "A full bulkhead is turning calls away on {{ $labels.instance }}."

      - alert: PaystileRedisDown
        expr: paystile_redis_up == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} has lost Redis, and keeps rate limits for itself."

      - alert: PaystilePaymentUnmatched
        expr: increase(paystile_stripe_events_total{result="unmatched"}[1h]) > 0
        labels: { severity: warning }
        annotations:
          summary: "Someone paid and got no credits. See `paystile payment list --status unmatched`."

      - alert: PaystileStripeEventsRefused
        expr: increase(paystile_stripe_events_total{result="refused"}[1h]) > 0
        labels: { severity: warning }
        annotations:
          summary: "Events posted to the Stripe webhook were refused. Check `stripe.webhook_secret`."

      - alert: PaystileWebhooksUndelivered
        expr: max by (destination) (paystile_webhooks_undelivered{status=~"failing|failed"}) > 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "Events are not reaching {{ $labels.destination }}. See `paystile webhook list`."
