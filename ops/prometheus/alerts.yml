# Every API process reports the whole fleet, so each rule first drops `instance` with max().
# `job` is Prometheus's own label: give each fleet a scrape job of its own.
groups:
  - name: shiftboss-fleet
    rules:
      - alert: ShiftbossDown
        expr: max by (job) (up{job=~"shiftboss.*"}) == 0 or absent(up{job=~"shiftboss.*"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No API process answers a scrape. The API or the database is down, or the key is refused.
          runbook: docs/runbook.md#shiftbossdown

      - alert: ShiftbossRedisDown
        expr: max by (job) (shiftboss_redis_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Redis cannot be used. Jobs are accepted, but none runs.
          runbook: docs/runbook.md#shiftbossredisdown

      - alert: ShiftbossNoSupervisor
        expr: max by (job) (shiftboss_queue_workers{queue="supervisor"}) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No supervisor runs, so no job starts, is judged or is recovered.
          runbook: docs/runbook.md#shiftbossnosupervisor

      - alert: ShiftbossQueueUnserved
        expr: >-
          max by (job, queue) (shiftboss_queue_depth{queue!="supervisor"}) > 0
          and max by (job, queue) (shiftboss_queue_workers) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Work waits in {{ $labels.queue }}, and no worker serves it.
          runbook: docs/runbook.md#shiftbossqueueunserved

      - alert: ShiftbossQueueSlow
        expr: >-
          max by (job, queue) (shiftboss_queue_oldest_seconds) > 300
          and max by (job, queue) (shiftboss_queue_workers) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Work in {{ $labels.queue }} has waited {{ $value | humanizeDuration }} for a slot.
          runbook: docs/runbook.md#shiftbossqueueslow

      - alert: ShiftbossRecoveringOften
        expr: max by (job, kind) (increase(shiftboss_recoveries_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The fleet keeps recovering from faults of the kind {{ $labels.kind }}.
          runbook: docs/runbook.md#shiftbossrecoveringoften

  - name: shiftboss-work
    rules:
      - alert: ShiftbossJobsFailing
        expr: >-
          sum by (job) (max without (instance) (increase(shiftboss_jobs_finished_total{status=~"failed|partial"}[30m])))
          / (sum by (job) (max without (instance) (increase(shiftboss_jobs_finished_total{status!="cancelled"}[30m]))) >= 10)
          > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the last half hour's jobs failed or ended partial."
          runbook: docs/runbook.md#shiftbossjobsfailing

      - alert: ShiftbossRejectionsHigh
        expr: >-
          max by (job, agent) (increase(shiftboss_verdicts_total{verdict="rejected"}[30m]))
          / (sum by (job, agent) (max without (instance) (increase(shiftboss_verdicts_total[30m]))) >= 20)
          > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the outputs of {{ $labels.agent }} are rejected."
          runbook: docs/runbook.md#shiftbossrejectionshigh

      - alert: ShiftbossApprovalsWaiting
        expr: max by (job) (shiftboss_approval_oldest_seconds) > 3600
        labels: {severity: warning}
        annotations:
          summary: An approval has waited {{ $value | humanizeDuration }} for a person.
          runbook: docs/runbook.md#shiftbossapprovalswaiting

      - alert: ShiftbossLeftPaused
        expr: max by (job) (shiftboss_jobs_blocked{blocked_on="pause"}) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: A pause has held up jobs for an hour.
          runbook: docs/runbook.md#shiftbossleftpaused

  - name: shiftboss-models
    rules:
      - alert: ShiftbossModelDown
        expr: max by (job, model) (shiftboss_model_down) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The model {{ $labels.model }} is down, or its provider refuses the key.
          runbook: docs/runbook.md#shiftbossmodeldown

      - alert: ShiftbossProviderErrors
        expr: >-
          sum by (job, model) (max without (instance) (increase(shiftboss_provider_errors_total[10m])))
          / (max by (job, model) (increase(shiftboss_call_duration_seconds_count[10m])) >= 10)
          > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the requests to {{ $labels.model }} fail."
          runbook: docs/runbook.md#shiftbossprovidererrors

  - name: shiftboss-money
    rules:
      - alert: ShiftbossBudgetNearlySpent
        expr: >-
          max without (instance) (shiftboss_budget_spent_usd)
          / (max without (instance) (shiftboss_budget_cap_usd) > 0)
          > 0.8
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of this {{ $labels.period }}'s cap is spent ({{ $labels.scope }}{{ with $labels.name }} {{ . }}{{ end }})."
          runbook: docs/runbook.md#shiftbossbudgetnearlyspent

      - alert: ShiftbossBlockedOnBudget
        expr: max by (job) (shiftboss_jobs_blocked{blocked_on="budget"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Jobs wait because too little is left of a shared cap.
          runbook: docs/runbook.md#shiftbossblockedonbudget

      - alert: ShiftbossUnconfirmedSpend
        expr: sum by (job) (max without (instance) (delta(shiftboss_unconfirmed_usd[1h]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Calls that reported no usage were charged ${{ $value | printf "%.2f" }} in the last hour, at their holds.
          runbook: docs/runbook.md#shiftbossunconfirmedspend
