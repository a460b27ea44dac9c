# Run by test_alerts.py. Each case has a healthy series beside the faulty one.
rule_files: [../../../charts/fedsilo-operator/alerts/coordinator.yaml]
tests:
  - name: a hub that vanishes, a replaced operator, and an aggregator that has finished
    interval: 1m
    input_series:
      - {series: 'fedsilo_build_info{namespace="n", component="hub", pod="a"}', values: 1x5 stale}
      - {series: 'fedsilo_build_info{namespace="n", component="operator", pod="b"}', values: 1x5 stale}
      - {series: 'fedsilo_build_info{namespace="n", component="operator", pod="c"}', values: _x8 1x20}
      - {series: 'fedsilo_build_info{namespace="n", component="aggregator", pod="d"}', values: 1x5 stale}
    alert_rule_test:
      - {eval_time: 8m, alertname: FedsiloServiceDown, exp_alerts: []}
      - eval_time: 15m
        alertname: FedsiloServiceDown
        exp_alerts:
          - exp_labels: {namespace: n, component: hub, severity: critical}
            exp_annotations:
              summary: The hub has stopped reporting.
              description: "Run: kubectl -n n describe pod -l app.kubernetes.io/component=hub"
  - name: a job that stays pending, and one that starts
    interval: 1m
    input_series:
      - {series: 'fedsilo_operator_jobs{namespace="stuck", phase="Pending"}', values: 1x40}
      - {series: 'fedsilo_operator_jobs{namespace="well", phase="Pending"}', values: 1x10 0x30}
    alert_rule_test:
      - eval_time: 35m
        alertname: FedsiloJobPending
        exp_alerts:
          - exp_labels: {namespace: stuck, severity: warning}
            exp_annotations:
              summary: A job has not started for 30 minutes.
              description: "Run: fedctl list -n stuck"
  - name: a job without its threshold
    interval: 1m
    input_series:
      - {series: 'fedsilo_job_phase{namespace="n", fedjob="skin", phase="Waiting"}', values: 1x40}
      - {series: 'fedsilo_job_phase{namespace="n", fedjob="well", phase="Waiting"}', values: 0x40}
      - {series: 'fedsilo_job_phase{namespace="n", fedjob="nightly", phase="Waiting"}', values: 1x40}
      - {series: 'fedsilo_job_silo_state{namespace="n", fedjob="nightly", silo="east", state="Queued"}', values: 1x40}
      - {series: 'fedsilo_job_silo_state{namespace="n", fedjob="skin", silo="east", state="Offline"}', values: 1x40}
      - {series: 'fedsilo_job_silo_state{namespace="n", fedjob="skin", silo="west", state="Offline"}', values: 0x40}
      - {series: 'fedsilo_job_silo_state{namespace="n", fedjob="skin", silo="west", state="Ready"}', values: 1x40}
    alert_rule_test:
      - eval_time: 35m
        alertname: FedsiloJobWaiting
        exp_alerts:
          - exp_labels: {namespace: n, fedjob: skin, severity: warning}
            exp_annotations:
              summary: The job skin has had too few silos for 30 minutes.
              description: "Run: fedctl status skin -n n"
      - eval_time: 35m
        alertname: FedsiloSiloAbsent
        exp_alerts:
          - exp_labels: {namespace: n, fedjob: skin, silo: east, state: Offline, severity: warning}
            exp_annotations:
              summary: The silo east is Offline in the job skin.
              description: "Ask the hospital to run: fedctl agent doctor"
  - name: a job that finishes no round, a slow one, and one outside training hours
    interval: 1m
    input_series:
      - {series: 'fedsilo_job_phase{namespace="n", fedjob="stuck", phase="Running"}', values: 1x400}
      - {series: 'fedsilo_job_round{namespace="n", fedjob="stuck"}', values: 3x400}
      - {series: 'fedsilo_job_phase{namespace="n", fedjob="slow", phase="Running"}', values: 1x400}
      - {series: 'fedsilo_job_round{namespace="n", fedjob="slow"}', values: 3x200 4x200}
      - {series: 'fedsilo_job_silo_state{namespace="n", fedjob="stuck", state="Queued"}', values: 0x400}
      - {series: 'fedsilo_job_phase{namespace="n", fedjob="nightly", phase="Running"}', values: 1x400}
      - {series: 'fedsilo_job_silo_state{namespace="n", fedjob="nightly", state="Queued"}', values: 1x400}
    alert_rule_test:
      - eval_time: 370m
        alertname: FedsiloJobStalled
        exp_alerts:
          - exp_labels: {namespace: n, fedjob: stuck, severity: warning}
            exp_annotations:
              summary: The job stuck has finished no round for 6 hours.
              description: "Run: fedctl status stuck -n n"
  - name: a new failure fires for an hour, and an old one does not
    interval: 1m
    input_series:
      - {series: 'fedsilo_operator_jobs{namespace="new", phase="Failed"}', values: 1x10 2x90}
      - {series: 'fedsilo_operator_jobs{namespace="old", phase="Failed"}', values: 4x100}
      - {series: 'fedsilo_operator_jobs{namespace="old", phase="Succeeded"}', values: 1x10 2x90}
    alert_rule_test:
      - eval_time: 20m
        alertname: FedsiloJobFailed
        exp_alerts:
          - exp_labels: {namespace: new, phase: Failed, severity: warning}
            exp_annotations:
              summary: A job has reached the phase Failed.
              description: "Run: fedctl list -n new"
      - {eval_time: 80m, alertname: FedsiloJobFailed, exp_alerts: []}
  - name: sums that keep failing, and one retry
    interval: 1m
    input_series:
      - {series: 'fedsilo_errors_total{namespace="n", pod="bad", kind="attempt_failed"}', values: 0+1x40}
      - {series: 'fedsilo_errors_total{namespace="n", pod="well", kind="attempt_failed"}', values: 0x10 1x30}
    alert_rule_test:
      - eval_time: 30m
        alertname: FedsiloSumsFailing
        exp_alerts:
          - exp_labels: {namespace: n, pod: bad, severity: warning}
            exp_annotations:
              summary: Encrypted sums keep being started again.
              description: "A silo may keep dropping out. Run: kubectl -n n logs bad"
  - name: certificates near their end, and fresh ones
    interval: 1m
    input_series:
      - {series: 'fedsilo_silo_certificate_days_left{namespace="n", silo="east"}', values: 3x70}
      - {series: 'fedsilo_silo_certificate_days_left{namespace="n", silo="west"}', values: 20x70}
      - {series: 'fedsilo_certificate_days_left{namespace="n", pod="hub"}', values: 3x70}
      - {series: 'fedsilo_build_info{namespace="n", pod="hub", component="hub"}', values: 1x70}
      - {series: 'fedsilo_certificate_days_left{namespace="n", pod="well"}', values: 20x70}
      - {series: 'fedsilo_build_info{namespace="n", pod="well", component="aggregator"}', values: 1x70}
      - {series: 'fedsilo_ca_days_left{namespace="n"}', values: 100x70}
      - {series: 'fedsilo_ca_days_left{namespace="well"}', values: 7000x70}
    alert_rule_test:
      - eval_time: 65m
        alertname: FedsiloSiloCertificateExpiring
        exp_alerts:
          - exp_labels: {namespace: n, silo: east, severity: warning}
            exp_annotations:
              summary: The certificate of the silo east has under 7 days left.
              description: "It renews once the silo is online. If it has run out, run: fedctl silo invite east -n n"
      - eval_time: 65m
        alertname: FedsiloServiceCertificateExpiring
        exp_alerts:
          - exp_labels: {namespace: n, pod: hub, severity: critical}
            exp_annotations:
              summary: The certificate of hub has under 7 days left.
              description: The operator should have renewed it. Read the operator's log.
      - eval_time: 65m
        alertname: FedsiloAuthorityExpiring
        exp_alerts:
          - exp_labels: {namespace: n, severity: warning}
            exp_annotations:
              summary: The federation's CA has under 180 days left.
              description: With a new CA, every silo must be invited again.
  - name: a tool with no replica, and one whose replica is replaced
    interval: 1m
    input_series:
      - {series: 'fedsilo_scheduler_healthy_replicas{namespace="a", tool="skin"}', values: 0x20}
      - {series: 'fedsilo_scheduler_healthy_replicas{namespace="a", tool="well"}', values: 1x10 0x10}
    alert_rule_test:
      - eval_time: 15m
        alertname: FedsiloToolUnavailable
        exp_alerts:
          - exp_labels: {namespace: a, tool: skin, severity: warning}
            exp_annotations:
              summary: Users get no answers from the tool skin.
              description: Read the log of the container that holds its model.
