# Run by test_alerts.py. Each case has a healthy series beside the faulty one.
rule_files: [../../../charts/silo-agent/alerts/hospital.yaml]
tests:
  - name: an agent that vanishes, and one whose pod is replaced
    interval: 1m
    input_series:
      - {series: 'fedsilo_agent_connected{namespace="gone", pod="a"}', values: 1x5 stale}
      - {series: 'fedsilo_agent_connected{namespace="well", pod="a"}', values: 1x5 stale}
      - {series: 'fedsilo_agent_connected{namespace="well", pod="b"}', values: _x8 1x30}
    promql_expr_test:
      - {eval_time: 14m, expr: 'ALERTS{alertstate="firing"}', exp_samples: []}
    alert_rule_test:
      - eval_time: 20m
        alertname: FedsiloAgentDown
        exp_alerts:
          - exp_labels: {namespace: gone, severity: warning}
            exp_annotations:
              summary: The silo agent has stopped reporting.
              description: "Run: kubectl -n gone describe pod -l app.kubernetes.io/component=agent"
  - name: lost contact, and a short break
    interval: 1m
    input_series:
      - {series: 'fedsilo_agent_connected{namespace="cut-off"}', values: 1x2 0x30}
      - {series: 'fedsilo_agent_connected{namespace="well"}', values: 1x15 0x10}
    alert_rule_test:
      - eval_time: 20m
        alertname: FedsiloAgentNoContact
        exp_alerts:
          - exp_labels: {namespace: cut-off, severity: warning}
            exp_annotations:
              summary: The silo agent cannot reach the hub.
              description: "Run in the agent's pod: fedctl agent doctor"
  - name: jobs that need a person
    interval: 1m
    input_series:
      - {series: 'fedsilo_agent_job_state{namespace="n", fedjob="new", state="AwaitingApproval"}', values: 1x20}
      - {series: 'fedsilo_agent_job_state{namespace="n", fedjob="new", state="Blocked"}', values: 0x20}
      - {series: 'fedsilo_agent_job_state{namespace="n", fedjob="stuck", state="AwaitingApproval"}', values: 0x20}
      - {series: 'fedsilo_agent_job_state{namespace="n", fedjob="stuck", state="Blocked"}', values: 1x20}
    alert_rule_test:
      - eval_time: 15m
        alertname: FedsiloAgentAwaitsApproval
        exp_alerts:
          - exp_labels: {namespace: n, fedjob: new, severity: info}
            exp_annotations:
              summary: The job new awaits this hospital's decision.
              description: "Run in the agent's pod: fedctl agent jobs"
      - eval_time: 15m
        alertname: FedsiloAgentBlocked
        exp_alerts:
          - exp_labels: {namespace: n, fedjob: stuck, severity: warning}
            exp_annotations:
              summary: This hospital cannot take part in the job stuck.
              description: The agent's log says why.
  - name: a certificate near its end, a fresh one, none yet, and a hub's
    interval: 1m
    input_series:
      - {series: 'fedsilo_certificate_days_left{namespace="late", pod="p"}', values: 3x70}
      - {series: 'fedsilo_build_info{namespace="late", pod="p", component="agent"}', values: 1x70}
      - {series: 'fedsilo_certificate_days_left{namespace="well", pod="p"}', values: 20x70}
      - {series: 'fedsilo_build_info{namespace="well", pod="p", component="agent"}', values: 1x70}
      - {series: 'fedsilo_certificate_days_left{namespace="new", pod="p"}', values: 0x70}
      - {series: 'fedsilo_build_info{namespace="new", pod="p", component="agent"}', values: 1x70}
      - {series: 'fedsilo_certificate_days_left{namespace="hub", pod="p"}', values: 3x70}
      - {series: 'fedsilo_build_info{namespace="hub", pod="p", component="hub"}', values: 1x70}
    alert_rule_test:
      - eval_time: 65m
        alertname: FedsiloAgentCertificateExpiring
        exp_alerts:
          - exp_labels: {namespace: late, severity: warning}
            exp_annotations:
              summary: The silo's certificate has under 7 days left.
              description: Restore contact with the hub. Once it has run out, the silo needs a new invitation.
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
