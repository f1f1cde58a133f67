# berth's alerts. docs/monitoring.md explains them, and tests/monitoring/alerts_test.yml tests them.
groups:
  - name: berth
    rules:
      - alert: BerthWorkerLost
        expr: increase(berth_workers_lost_total[10m]) > 0
        labels:
          severity: warning
        annotations:
          summary: A berth worker was lost in the last ten minutes.
          description: >-
            It fell silent, or was restarted without leaving. Its jobs resume from their
            checkpoints. The log of the server at {{ $labels.instance }} names the worker.

      - alert: BerthWorkerSetAside
        expr: berth_worker_set_aside > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: Worker {{ $labels.worker_id }} on {{ $labels.machine }} is set aside.
          description: >-
            It has lost attempt after attempt, and gets one job at a time until one goes well.
            `berth workers` says why. Mend the machine, or drain it.

      # The machines' faults never fail a job, so nothing else would draw attention to it.
      - alert: BerthJobLosingAttempts
        expr: berth_job_lost_attempts >= 5
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: Job {{ $labels.job_id }} keeps losing attempts.
          description: >-
            It has lost {{ $value }} since it last stored a checkpoint, and is still being tried.
            See `berth logs {{ $labels.job_id }}`.

      # The limit follows the job's own steps, evaluations and transfers.
      - alert: BerthJobStalled
        expr: berth_job_silence_seconds > berth_job_silence_limit_seconds / 2
        for: 1m
        labels:
          severity: warning
        annotations:
          summary: Job {{ $labels.job_id }} has stalled.
          description: >-
            It has shown no progress for {{ $value | humanizeDuration }}, which is over half of what
            the server allows before it ends the attempt. See `berth logs {{ $labels.job_id }}`.

      - alert: BerthMemoryOutsidePlan
        expr: >-
          berth_device_memory_used_bytes
          - (berth_device_memory_planned_bytes + berth_device_memory_reserve_bytes) > 0
        for: 2m
        labels:
          severity: warning
        annotations:
          summary: Job {{ $labels.job_id }} uses more memory than was planned.
          description: >-
            {{ $labels.device }} on {{ $labels.machine }} holds {{ $value | humanize1024 }}B beyond
            the arena and the reserve. Look for another program on the card with `berth doctor`.

      # Checkpoints come and go, so only a steady trend counts.
      - alert: BerthDiskFilling
        expr: >-
          berth_disk_available_bytes / berth_disk_size_bytes < 0.4
          and predict_linear(berth_disk_available_bytes[2h], 6 * 3600) < 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: The disk of a berth {{ $labels.role }} will be full within six hours.
          description: >-
            {{ $labels.instance }} has {{ $value | humanizePercentage }} left. Make room with
            `berth delete` on a server, or a smaller --cache-size on a worker.

      - alert: BerthDiskNearlyFull
        expr: berth_disk_available_bytes / berth_disk_size_bytes < 0.05
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: The disk of a berth {{ $labels.role }} is nearly full.
          description: >-
            {{ $labels.instance }} has {{ $value | humanizePercentage }} left. Once it is full, no
            checkpoint can be stored there.
