# Prometheus rules for the coordinator. The chart narrows each namespace matcher to its own namespace.
groups:
  - name: fedsilo-coordinator
    rules:
      - alert: FedsiloServiceDown
        expr: |
          max by (namespace, component) (max_over_time(fedsilo_build_info{namespace!="", component=~"operator|hub"}[1d]))
          unless on (namespace, component) fedsilo_build_info{namespace!=""}
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The {{ $labels.component }} has stopped reporting.
          description: "Run: kubectl -n {{ $labels.namespace }} describe pod -l app.kubernetes.io/component={{ $labels.component }}"
      - alert: FedsiloJobPending
        expr: max by (namespace) (fedsilo_operator_jobs{namespace!="", phase="Pending"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: A job has not started for 30 minutes.
          description: "Run: fedctl list -n {{ $labels.namespace }}"
      # A silo is Queued outside its training hours or behind another job, and neither is a fault.
      - alert: FedsiloJobWaiting
        expr: |
          max by (namespace, fedjob) (fedsilo_job_phase{namespace!="", phase="Waiting"}) == 1
          unless on (namespace, fedjob) fedsilo_job_silo_state{namespace!="", state="Queued"} == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The job {{ $labels.fedjob }} has had too few silos for 30 minutes.
          description: "Run: fedctl status {{ $labels.fedjob }} -n {{ $labels.namespace }}"
      - alert: FedsiloJobStalled
        expr: |
          max by (namespace, fedjob) (fedsilo_job_phase{namespace!="", phase="Running"}) == 1
          unless on (namespace, fedjob) changes(fedsilo_job_round{namespace!=""}[10m]) > 0
          unless on (namespace, fedjob) fedsilo_job_silo_state{namespace!="", state="Queued"} == 1
        for: 6h
        labels: {severity: warning}
        annotations:
          summary: The job {{ $labels.fedjob }} has finished no round for 6 hours.
          description: "Run: fedctl status {{ $labels.fedjob }} -n {{ $labels.namespace }}"
      - alert: FedsiloJobFailed
        expr: |
          max by (namespace, phase) (fedsilo_operator_jobs{namespace!="", phase=~"Failed|EndedEarly"})
          > min by (namespace, phase) (min_over_time(fedsilo_operator_jobs{namespace!=""}[1h]))
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A job has reached the phase {{ $labels.phase }}.
          description: "Run: fedctl list -n {{ $labels.namespace }}"
      - alert: FedsiloSumsFailing
        expr: sum by (namespace, pod) (increase(fedsilo_errors_total{namespace!="", kind="attempt_failed"}[30m])) > 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Encrypted sums keep being started again.
          description: "A silo may keep dropping out. Run: kubectl -n {{ $labels.namespace }} logs {{ $labels.pod }}"
      - alert: FedsiloSiloAbsent
        expr: max by (namespace, fedjob, silo, state) (fedsilo_job_silo_state{namespace!="", state=~"Offline|Blocked"}) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The silo {{ $labels.silo }} is {{ $labels.state }} in the job {{ $labels.fedjob }}.
          description: "Ask the hospital to run: fedctl agent doctor"
      - alert: FedsiloSiloCertificateExpiring
        expr: min by (namespace, silo) (fedsilo_silo_certificate_days_left{namespace!=""}) < 7
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The certificate of the silo {{ $labels.silo }} has under 7 days left.
          description: "It renews once the silo is online. If it has run out, run: fedctl silo invite {{ $labels.silo }} -n {{ $labels.namespace }}"
      - alert: FedsiloServiceCertificateExpiring
        expr: |
          min by (namespace, pod) (
            fedsilo_certificate_days_left{namespace!=""}
            and on (namespace, pod) fedsilo_build_info{namespace!="", component=~"hub|aggregator"}
          ) < 7
        for: 1h
        labels: {severity: critical}
        annotations:
          summary: The certificate of {{ $labels.pod }} has under 7 days left.
          description: The operator should have renewed it. Read the operator's log.
      - alert: FedsiloAuthorityExpiring
        expr: min by (namespace) (fedsilo_ca_days_left{namespace!=""}) < 180
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The federation's CA has under 180 days left.
          description: With a new CA, every silo must be invited again.
      - alert: FedsiloToolUnavailable
        expr: max by (namespace, tool) (fedsilo_scheduler_healthy_replicas{namespace!=""}) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Users get no answers from the tool {{ $labels.tool }}.
          description: Read the log of the container that holds its model.
