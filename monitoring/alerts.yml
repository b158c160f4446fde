# Prometheus alerting rules for Hookmoor. Hookmoor's own [alerts] use the same thresholds.
groups:
  - name: hookmoor
    rules:
      - alert: HookmoorDown
        expr: up{job="hookmoor"} == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} does not answer, so webhooks may be getting lost"

      - alert: HookmoorInboxIsAway
        expr: webhook_inbox_up == 0
        for: 10s
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot write its inbox, so senders get 503 and nothing runs"
          description: "`/readyz` says why."

      - alert: HookmoorBacklogIsOld
        expr: webhook_oldest_pending_age_seconds > 600
        labels:
          severity: critical
        annotations:
          summary: "Handler {{ $labels.handler }} is {{ $value | humanizeDuration }} behind"
          description: "`hookmoor status` says what it waits for."

      - alert: HookmoorDeadLetters
        expr: webhook_dead_letters > 0
        labels:
          severity: warning
        annotations:
          summary: "Handler {{ $labels.handler }} has dead letters ({{ $value }})"
          description: "See `hookmoor dead --handler {{ $labels.handler }}`."

      - alert: HookmoorRefusingRequests
        expr: |
          sum without (answer) (increase(webhook_requests_total{answer="refused"}[15m])) >= 5
          and
          sum without (answer) (increase(webhook_requests_total{answer="refused"}[15m]))
            > 0.1 * sum without (answer) (increase(webhook_requests_total[15m]))
        labels:
          severity: critical
        annotations:
          summary: "Source {{ $labels.source }} is refusing over a tenth of its requests"
          description: "See `hookmoor rejections --source {{ $labels.source }}`."

      - alert: HookmoorSourceIsSilent
        expr: webhook_source_silence_seconds > webhook_source_max_silence_seconds
        labels:
          severity: warning
        annotations:
          summary: "Source {{ $labels.source }} has been silent for {{ $value | humanizeDuration }}"
          description: "Check that the provider's endpoint is on, and see `hookmoor rejections`."

      - alert: HookmoorSweepsFailing
        expr: webhook_sweep_failures >= 3
        labels:
          severity: warning
        annotations:
          summary: "The last {{ $value }} sweeps of source {{ $labels.source }} failed"
          description: "Run `hookmoor sweep {{ $labels.source }}` for the cause."

      - alert: HookmoorDiskIsFilling
        expr: clamp_min(webhook_disk_free_bytes - webhook_disk_reserve_bytes, 0) < 1024 ^ 3
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} has {{ $value | humanize1024 }}B left before intake stops"
          description: "Free some space, or shorten `retention`."
