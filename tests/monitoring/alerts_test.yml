# For `promtool test rules`. Each alert fires for the series that is at fault, and for no other.
rule_files:
  - ../../deploy/prometheus/alerts.yml
evaluation_interval: 1m

tests:
  - name: a lost worker alerts for ten minutes, and a restart of the server does not
    interval: 1m
    input_series:
      - series: berth_workers_lost_total{instance="server"}
        values: 0x5 1x20 0x20
    alert_rule_test:
      - {eval_time: 5m, alertname: BerthWorkerLost}
      - eval_time: 6m
        alertname: BerthWorkerLost
        exp_alerts:
          - exp_labels: {severity: warning, instance: server}
            exp_annotations:
              summary: A berth worker was lost in the last ten minutes.
              description: >-
                It fell silent, or was restarted without leaving. Its jobs resume from their
                checkpoints. The log of the server at server names the worker.
      - {eval_time: 17m, alertname: BerthWorkerLost}
      - {eval_time: 30m, alertname: BerthWorkerLost}

  - name: a worker that stays set aside alerts until it has proved itself
    interval: 1m
    input_series:
      - series: berth_worker_set_aside{worker_id="bad", machine="a"}
        values: 1x5 stale
      - series: berth_worker_set_aside{worker_id="unlucky", machine="a"}
        values: 1 1 stale
    alert_rule_test:
      - {eval_time: 1m, alertname: BerthWorkerSetAside}
      - eval_time: 2m
        alertname: BerthWorkerSetAside
        exp_alerts:
          - exp_labels: {severity: warning, worker_id: bad, machine: a}
            exp_annotations:
              summary: Worker bad on a is set aside.
              description: >-
                It has lost attempt after attempt, and gets one job at a time until one goes well.
                `berth workers` says why. Mend the machine, or drain it.
      - {eval_time: 6m, alertname: BerthWorkerSetAside}

  - name: a job that keeps losing attempts alerts until it stores a checkpoint
    interval: 1m
    input_series:
      - series: berth_job_lost_attempts{job_id="stuck"}
        values: 1+1x8 stale
      - series: berth_job_lost_attempts{job_id="outage"}
        values: 4x10
    alert_rule_test:
      - {eval_time: 5m, alertname: BerthJobLosingAttempts}
      - eval_time: 6m
        alertname: BerthJobLosingAttempts
        exp_alerts:
          - exp_labels: {severity: warning, job_id: stuck}
            exp_annotations:
              summary: Job stuck keeps losing attempts.
              description: >-
                It has lost 7 since it last stored a checkpoint, and is still being tried. See
                `berth logs stuck`.
      - {eval_time: 9m, alertname: BerthJobLosingAttempts}

  - name: a job is stalled by its own limit, until its attempt is ended
    interval: 1m
    input_series:
      - series: berth_job_silence_seconds{job_id="stuck"}
        values: 0+60x10 stale
      - series: berth_job_silence_limit_seconds{job_id="stuck"}
        values: 620x10 stale
      - series: berth_job_silence_seconds{job_id="evaluating"}
        values: 0+60x15
      - series: berth_job_silence_limit_seconds{job_id="evaluating"}
        values: 7200x15
    alert_rule_test:
      - {eval_time: 6m, alertname: BerthJobStalled}
      - eval_time: 7m
        alertname: BerthJobStalled
        exp_alerts:
          - exp_labels: {severity: warning, job_id: stuck}
            exp_annotations:
              summary: Job stuck has stalled.
              description: >-
                It has shown no progress for 7m 0s, which is over half of what the server allows
                before it ends the attempt. See `berth logs stuck`.
      - {eval_time: 11m, alertname: BerthJobStalled}

  - name: memory may reach the arena and the reserve, and exceed them only for a moment
    interval: 1m
    input_series:
      - series: berth_device_memory_used_bytes{machine="a", device="cuda:0", job_id="leaks"}
        values: 9216 10240 12288x5
      - series: berth_device_memory_planned_bytes{machine="a", device="cuda:0", job_id="leaks"}
        values: 8192x7
      - series: berth_device_memory_reserve_bytes{machine="a", device="cuda:0", job_id="leaks"}
        values: 2048x7
      - series: berth_device_memory_used_bytes{machine="a", device="cuda:1", job_id="sound"}
        values: 10240 12288 10240x5
      - series: berth_device_memory_planned_bytes{machine="a", device="cuda:1", job_id="sound"}
        values: 8192x7
      - series: berth_device_memory_reserve_bytes{machine="a", device="cuda:1", job_id="sound"}
        values: 2048x7
    alert_rule_test:
      - {eval_time: 3m, alertname: BerthMemoryOutsidePlan}
      - eval_time: 4m
        alertname: BerthMemoryOutsidePlan
        exp_alerts:
          - exp_labels: {severity: warning, machine: a, device: "cuda:0", job_id: leaks}
            exp_annotations:
              summary: Job leaks uses more memory than was planned.
              description: >-
                cuda:0 on a holds 2kiB beyond the arena and the reserve. Look for another program
                on the card with `berth doctor`.

  - name: a disk alerts when it is filling or nearly full, but not when it is well used
    interval: 1m
    input_series:
      - series: berth_disk_available_bytes{instance="filling", role="server"}
        values: 4500-10x420
      - series: berth_disk_size_bytes{instance="filling", role="server"}
        values: 10000x420
      - series: berth_disk_available_bytes{instance="steady", role="worker"}
        values: 1000x420
      - series: berth_disk_size_bytes{instance="steady", role="worker"}
        values: 10000x420
    alert_rule_test:
      - {eval_time: 110m, alertname: BerthDiskFilling}
      - eval_time: 130m
        alertname: BerthDiskFilling
        exp_alerts:
          - exp_labels: {severity: warning, instance: filling, role: server}
            exp_annotations:
              summary: The disk of a berth server will be full within six hours.
              description: >-
                filling has 32% left. Make room with `berth delete` on a server, or a smaller
                --cache-size on a worker.
      - {eval_time: 400m, alertname: BerthDiskNearlyFull}
      - eval_time: 410m
        alertname: BerthDiskNearlyFull
        exp_alerts:
          - exp_labels: {severity: critical, instance: filling, role: server}
            exp_annotations:
              summary: The disk of a berth server is nearly full.
              description: >-
                filling has 4% left. Once it is full, no checkpoint can be stored there.
