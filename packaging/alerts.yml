# Example alerts for zzz's metrics. They expect the scrape job to be named "zzz".
groups:
  - name: zzz
    rules:
      - alert: ZzzDown
        expr: up{job="zzz"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "zzz on {{ $labels.instance }} does not answer, so nothing may be starting there"

      - alert: ZzzCannotStartJobs
        expr: zzz_trouble == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No job can start on {{ $labels.instance }}; `zzz doctor` says why"

      - alert: ZzzJobsFailing
        expr: sum without (outcome) (increase(zzz_jobs_ended_total{outcome=~"failed|interrupted"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: "Jobs in the queue {{ $labels.queue }} have failed in the last hour"

      - alert: ZzzQueueStuck
        expr: zzz_queue_oldest_wait_seconds > 3600 and zzz_queue_paused == 0
        labels: {severity: warning}
        annotations:
          summary: "A job in the queue {{ $labels.queue }} has lacked a slot for over an hour"

      - alert: ZzzScheduleOverdue
        expr: zzz_schedule_overdue == 1
        labels: {severity: critical}
        annotations:
          summary: "The schedule {{ $labels.schedule }} has not succeeded within its :expect-success"

      - alert: ZzzScheduleFailed
        expr: zzz_schedule_last_run_failed == 1 and zzz_schedule_paused == 0
        labels: {severity: warning}
        annotations:
          summary: "The last run of the schedule {{ $labels.schedule }} has failed"

      - alert: ZzzServiceDown
        expr: zzz_service_ok == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The service {{ $labels.service }} is not healthy"

      - alert: ZzzServiceFlapping
        expr: increase(zzz_service_starts_total[15m]) > 5
        labels: {severity: warning}
        annotations:
          summary: "The service {{ $labels.service }} keeps being restarted"

      - alert: ZzzNodeDown
        expr: max by (job, node) (zzz_node_up) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The node {{ $labels.node }} has lost its lease"
