# Run with: promtool test rules ops/prometheus/alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m

tests:
  - name: one API process is enough, and none is not
    interval: 1m
    input_series:
      - series: up{job="shiftboss", instance="a"}
        values: 0x20
      - series: up{job="shiftboss", instance="b"}
        values: 1x9 0x10
    alert_rule_test:
      - {alertname: ShiftbossDown, eval_time: 9m, exp_alerts: []}
      - alertname: ShiftbossDown
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: critical, job: shiftboss}
            exp_annotations:
              summary: No API process answers a scrape. The API or the database is down, or the key is refused.
              runbook: docs/runbook.md#shiftbossdown

  - name: a short restart of Redis passes
    interval: 1m
    input_series:
      - series: shiftboss_redis_up{job="shiftboss", instance="a"}
        values: 1 0 1 1 0x10
    alert_rule_test:
      - {alertname: ShiftbossRedisDown, eval_time: 3m, exp_alerts: []}
      - alertname: ShiftbossRedisDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, job: shiftboss}
            exp_annotations:
              summary: Redis cannot be used. Jobs are accepted, but none runs.
              runbook: docs/runbook.md#shiftbossredisdown

  - name: the last supervisor ends
    interval: 1m
    input_series:
      - series: shiftboss_queue_workers{job="shiftboss", instance="a", queue="supervisor"}
        values: 1x5 0x10
      - series: shiftboss_queue_workers{job="shiftboss", instance="a", queue="agent.writer"}
        values: 0x16
    alert_rule_test:
      - {alertname: ShiftbossNoSupervisor, eval_time: 5m, exp_alerts: []}
      - alertname: ShiftbossNoSupervisor
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: critical, job: shiftboss}
            exp_annotations:
              summary: No supervisor runs, so no job starts, is judged or is recovered.
              runbook: docs/runbook.md#shiftbossnosupervisor

  - name: a queue may have no worker while it is empty
    interval: 1m
    input_series:
      - series: shiftboss_queue_workers{job="shiftboss", instance="a", queue="agent.writer"}
        values: 0x20
      - series: shiftboss_queue_depth{job="shiftboss", instance="a", queue="agent.writer"}
        values: 0x9 5x10
    alert_rule_test:
      - {alertname: ShiftbossQueueUnserved, eval_time: 12m, exp_alerts: []}
      - alertname: ShiftbossQueueUnserved
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical, job: shiftboss, queue: agent.writer}
            exp_annotations:
              summary: Work waits in agent.writer, and no worker serves it.
              runbook: docs/runbook.md#shiftbossqueueunserved

  - name: a served queue falls behind
    interval: 1m
    input_series:
      - series: shiftboss_queue_workers{job="shiftboss", instance="a", queue="agent.writer"}
        values: 1x20
      - series: shiftboss_queue_oldest_seconds{job="shiftboss", instance="a", queue="agent.writer"}
        values: 0+60x20
    alert_rule_test:
      - {alertname: ShiftbossQueueSlow, eval_time: 10m, exp_alerts: []}
      - alertname: ShiftbossQueueSlow
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: shiftboss, queue: agent.writer}
            exp_annotations:
              summary: Work in agent.writer has waited 20m 0s for a slot.
              runbook: docs/runbook.md#shiftbossqueueslow

  - name: one crash passes, and a stream of them does not
    interval: 1m
    input_series:
      - series: shiftboss_recoveries_total{job="shiftboss", instance="a", kind="expired_lease"}
        values: 0 64x29 65+1x30
    alert_rule_test:
      - {alertname: ShiftbossRecoveringOften, eval_time: 20m, exp_alerts: []}
      - alertname: ShiftbossRecoveringOften
        eval_time: 50m
        exp_alerts:
          - exp_labels: {severity: warning, job: shiftboss, kind: expired_lease}
            exp_annotations:
              summary: The fleet keeps recovering from faults of the kind expired_lease.
              runbook: docs/runbook.md#shiftbossrecoveringoften

  - name: half of the jobs fail, but at first they are too few to tell
    interval: 1m
    input_series:
      - series: shiftboss_jobs_finished_total{job="shiftboss", instance="a", status="succeeded"}
        values: 0+0.25x60
      - series: shiftboss_jobs_finished_total{job="shiftboss", instance="b", status="succeeded"}
        values: 0+0.25x60
      - series: shiftboss_jobs_finished_total{job="shiftboss", instance="a", status="failed", reason="max_retries"}
        values: 0+0.25x60
      - series: shiftboss_jobs_finished_total{job="shiftboss", instance="b", status="failed", reason="max_retries"}
        values: 0+0.25x60
    alert_rule_test:
      - {alertname: ShiftbossJobsFailing, eval_time: 25m, exp_alerts: []}
      - alertname: ShiftbossJobsFailing
        eval_time: 45m
        exp_alerts:
          - exp_labels: {severity: warning, job: shiftboss}
            exp_annotations:
              summary: 50% of the last half hour's jobs failed or ended partial.
              runbook: docs/runbook.md#shiftbossjobsfailing

  - name: one agent of two is mostly rejected
    interval: 1m
    input_series:
      - series: shiftboss_verdicts_total{job="shiftboss", instance="a", agent="writer", verdict="accepted"}
        values: 0+1x30
      - series: shiftboss_verdicts_total{job="shiftboss", instance="a", agent="writer", verdict="rejected"}
        values: 0+3x30
      - series: shiftboss_verdicts_total{job="shiftboss", instance="a", agent="analyst", verdict="accepted"}
        values: 0+3x30
      - series: shiftboss_verdicts_total{job="shiftboss", instance="a", agent="analyst", verdict="rejected"}
        values: 0+1x30
    alert_rule_test:
      - {alertname: ShiftbossRejectionsHigh, eval_time: 10m, exp_alerts: []}
      - alertname: ShiftbossRejectionsHigh
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: shiftboss, agent: writer}
            exp_annotations:
              summary: 75% of the outputs of writer are rejected.
              runbook: docs/runbook.md#shiftbossrejectionshigh

  - name: nobody decides
    interval: 1m
    input_series:
      - series: shiftboss_approval_oldest_seconds{job="shiftboss", instance="a"}
        values: 0+60x90
    alert_rule_test:
      - {alertname: ShiftbossApprovalsWaiting, eval_time: 59m, exp_alerts: []}
      - alertname: ShiftbossApprovalsWaiting
        eval_time: 90m
        exp_alerts:
          - exp_labels: {severity: warning, job: shiftboss}
            exp_annotations:
              summary: An approval has waited 1h 30m 0s for a person.
              runbook: docs/runbook.md#shiftbossapprovalswaiting

  - name: a pause is forgotten
    interval: 1m
    input_series:
      - series: shiftboss_jobs_blocked{job="shiftboss", instance="a", blocked_on="pause"}
        values: 3x70
    alert_rule_test:
      - {alertname: ShiftbossLeftPaused, eval_time: 59m, exp_alerts: []}
      - alertname: ShiftbossLeftPaused
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: warning, job: shiftboss}
            exp_annotations:
              summary: A pause has held up jobs for an hour.
              runbook: docs/runbook.md#shiftbossleftpaused

  - name: two API processes raise one alert
    interval: 1m
    input_series:
      - series: shiftboss_model_down{job="shiftboss", instance="a", model="gpt-4o"}
        values: 1x10
      - series: shiftboss_model_down{job="shiftboss", instance="b", model="gpt-4o"}
        values: 1x10
    alert_rule_test:
      - {alertname: ShiftbossModelDown, eval_time: 4m, exp_alerts: []}
      - alertname: ShiftbossModelDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: shiftboss, model: gpt-4o}
            exp_annotations:
              summary: The model gpt-4o is down, or its provider refuses the key.
              runbook: docs/runbook.md#shiftbossmodeldown

  - name: errors of all kinds add up
    interval: 1m
    input_series:
      - series: shiftboss_provider_errors_total{job="shiftboss", instance="a", model="gpt-4o", fault="busy"}
        values: 0+8x30
      - series: shiftboss_provider_errors_total{job="shiftboss", instance="b", model="gpt-4o", fault="busy"}
        values: 0+8x30
      - series: shiftboss_provider_errors_total{job="shiftboss", instance="a", model="gpt-4o", fault="down"}
        values: 0+8x30
      - series: shiftboss_provider_errors_total{job="shiftboss", instance="b", model="gpt-4o", fault="down"}
        values: 0+8x30
      - series: shiftboss_call_duration_seconds_count{job="shiftboss", instance="a", model="gpt-4o"}
        values: 0+100x30
      - series: shiftboss_call_duration_seconds_count{job="shiftboss", instance="b", model="gpt-4o"}
        values: 0+100x30
    alert_rule_test:
      - {alertname: ShiftbossProviderErrors, eval_time: 5m, exp_alerts: []}
      - alertname: ShiftbossProviderErrors
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: shiftboss, model: gpt-4o}
            exp_annotations:
              summary: 16% of the requests to gpt-4o fail.
              runbook: docs/runbook.md#shiftbossprovidererrors

  - name: spend nears a cap; a cap of 0 is a ban, not news
    interval: 1m
    input_series:
      - series: shiftboss_budget_spent_usd{job="shiftboss", instance="a", period="day", scope="tenant", name="acme"}
        values: 0+1x10
      - series: shiftboss_budget_spent_usd{job="shiftboss", instance="b", period="day", scope="tenant", name="acme"}
        values: 0+1x10
      - series: shiftboss_budget_cap_usd{job="shiftboss", instance="a", period="day", scope="tenant", name="acme"}
        values: 10x10
      - series: shiftboss_budget_cap_usd{job="shiftboss", instance="b", period="day", scope="tenant", name="acme"}
        values: 10x10
      - series: shiftboss_budget_spent_usd{job="shiftboss", instance="a", period="day", scope="fleet"}
        values: 5x10
      - series: shiftboss_budget_cap_usd{job="shiftboss", instance="a", period="day", scope="fleet"}
        values: 0x10
    alert_rule_test:
      - {alertname: ShiftbossBudgetNearlySpent, eval_time: 7m, exp_alerts: []}
      - alertname: ShiftbossBudgetNearlySpent
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: warning, job: shiftboss, period: day, scope: tenant, name: acme}
            exp_annotations:
              summary: 90% of this day's cap is spent (tenant acme).
              runbook: docs/runbook.md#shiftbossbudgetnearlyspent

  - name: jobs wait for money
    interval: 1m
    input_series:
      - series: shiftboss_jobs_blocked{job="shiftboss", instance="a", blocked_on="budget"}
        values: 40x15
    alert_rule_test:
      - {alertname: ShiftbossBlockedOnBudget, eval_time: 9m, exp_alerts: []}
      - alertname: ShiftbossBlockedOnBudget
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job: shiftboss}
            exp_annotations:
              summary: Jobs wait because too little is left of a shared cap.
              runbook: docs/runbook.md#shiftbossblockedonbudget

  - name: a fall after late usage is no new spend, and a rise is
    interval: 1m
    input_series:
      - series: shiftboss_unconfirmed_usd{job="shiftboss", instance="a", agent="writer", model="gpt-4o"}
        values: 50x69 49x69 52x30
      - series: shiftboss_unconfirmed_usd{job="shiftboss", instance="b", agent="writer", model="gpt-4o"}
        values: 50x69 49x69 52x30
    alert_rule_test:
      - {alertname: ShiftbossUnconfirmedSpend, eval_time: 100m, exp_alerts: []}
      - alertname: ShiftbossUnconfirmedSpend
        eval_time: 160m
        exp_alerts:
          - exp_labels: {severity: warning, job: shiftboss}
            exp_annotations:
              summary: Calls that reported no usage were charged $3.00 in the last hour, at their holds.
              runbook: docs/runbook.md#shiftbossunconfirmedspend
