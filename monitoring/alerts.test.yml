# Each rule has a series that must fire, and one beside it that must not.
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: an engine that stays away
    interval: 1m
    input_series:
      - { series: 'up{job="hookmoor",instance="gone"}', values: 1 0 0 0 }
      - { series: 'up{job="hookmoor",instance="restarted"}', values: 1 0 1 0 }
    alert_rule_test:
      - alertname: HookmoorDown
        eval_time: 3m
        exp_alerts:
          - exp_labels: { severity: critical, job: hookmoor, instance: gone }
            exp_annotations:
              summary: gone does not answer, so webhooks may be getting lost

  - name: an inbox that stays away
    interval: 1m
    input_series:
      - { series: 'webhook_inbox_up{instance="cut-off"}', values: 1 0 0 }
      - { series: 'webhook_inbox_up{instance="reopened"}', values: 0 1 0 }
    alert_rule_test:
      - alertname: HookmoorInboxIsAway
        eval_time: 2m
        exp_alerts:
          - exp_labels: { severity: critical, instance: cut-off }
            exp_annotations:
              summary: cut-off cannot write its inbox, so senders get 503 and nothing runs
              description: "`/readyz` says why."

  - name: a backlog that ages, and then drains
    interval: 1m
    input_series:
      - { series: 'webhook_oldest_pending_age_seconds{handler="stuck"}', values: 0+60x11 0 }
      - { series: 'webhook_oldest_pending_age_seconds{handler="busy"}', values: 590x12 }
    alert_rule_test:
      - { alertname: HookmoorBacklogIsOld, eval_time: 10m }
      - alertname: HookmoorBacklogIsOld
        eval_time: 11m
        exp_alerts:
          - exp_labels: { severity: critical, handler: stuck }
            exp_annotations:
              summary: Handler stuck is 11m 0s behind
              description: "`hookmoor status` says what it waits for."
      - { alertname: HookmoorBacklogIsOld, eval_time: 12m }

  - name: dead letters, until they are retried
    interval: 1m
    input_series:
      - { series: 'webhook_dead_letters{handler="refunds"}', values: 0 2 0 }
      - { series: 'webhook_dead_letters{handler="payments"}', values: 0 0 0 }
    alert_rule_test:
      - alertname: HookmoorDeadLetters
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: warning, handler: refunds }
            exp_annotations:
              summary: Handler refunds has dead letters (2)
              description: See `hookmoor dead --handler refunds`.
      - { alertname: HookmoorDeadLetters, eval_time: 2m }

  - name: a wrong secret, but neither a stray request nor a small share
    interval: 1m
    input_series:
      - { series: 'webhook_requests_total{source="broken",answer="accepted"}', values: 0x15 }
      - { series: 'webhook_requests_total{source="broken",answer="refused"}', values: 0+1x15 }
      - { series: 'webhook_requests_total{source="quiet",answer="accepted"}', values: 0x15 }
      - { series: 'webhook_requests_total{source="quiet",answer="refused"}', values: 0x7 2x7 }
      - { series: 'webhook_requests_total{source="busy",answer="accepted"}', values: 0+100x15 }
      - { series: 'webhook_requests_total{source="busy",answer="refused"}', values: 0+5x15 }
    alert_rule_test:
      - alertname: HookmoorRefusingRequests
        eval_time: 15m
        exp_alerts:
          - exp_labels: { severity: critical, source: broken }
            exp_annotations:
              summary: Source broken is refusing over a tenth of its requests
              description: See `hookmoor rejections --source broken`.

  - name: silence, only past a source's own limit
    interval: 1m
    input_series:
      - { series: 'webhook_source_silence_seconds{source="stripe"}', values: 3600 3660 }
      - { series: 'webhook_source_max_silence_seconds{source="stripe"}', values: 3600 3600 }
      - { series: 'webhook_source_silence_seconds{source="unwatched"}', values: 90000 90060 }
    alert_rule_test:
      - { alertname: HookmoorSourceIsSilent, eval_time: 0m }
      - alertname: HookmoorSourceIsSilent
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: warning, source: stripe }
            exp_annotations:
              summary: Source stripe has been silent for 1h 1m 0s
              description: Check that the provider's endpoint is on, and see `hookmoor rejections`.

  - name: sweeps that keep failing
    interval: 1m
    input_series:
      - { series: 'webhook_sweep_failures{source="github"}', values: 2 3 }
    alert_rule_test:
      - { alertname: HookmoorSweepsFailing, eval_time: 0m }
      - alertname: HookmoorSweepsFailing
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: warning, source: github }
            exp_annotations:
              summary: The last 3 sweeps of source github failed
              description: Run `hookmoor sweep github` for the cause.

  - name: a disk that nears its reserve
    interval: 1m
    input_series:
      - { series: 'webhook_disk_free_bytes{instance="a"}', values: 4294967296 2684354560 }
      - { series: 'webhook_disk_reserve_bytes{instance="a"}', values: 2147483648 2147483648 }
    alert_rule_test:
      - { alertname: HookmoorDiskIsFilling, eval_time: 0m }
      - alertname: HookmoorDiskIsFilling
        eval_time: 1m
        exp_alerts:
          - exp_labels: { severity: critical, instance: a }
            exp_annotations:
              summary: a has 512MiB left before intake stops
              description: Free some space, or shorten `retention`.
