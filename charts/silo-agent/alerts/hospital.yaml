# Prometheus rules for a hospital. The chart narrows each namespace matcher to its own namespace.
groups:
  - name: fedsilo-hospital
    rules:
      - alert: FedsiloAgentDown
        expr: |
          max by (namespace) (max_over_time(fedsilo_agent_connected{namespace!=""}[1d]))
          unless on (namespace) fedsilo_agent_connected{namespace!=""}
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The silo agent has stopped reporting.
          description: "Run: kubectl -n {{ $labels.namespace }} describe pod -l app.kubernetes.io/component=agent"
      - alert: FedsiloAgentNoContact
        expr: min by (namespace) (fedsilo_agent_connected{namespace!=""}) == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The silo agent cannot reach the hub.
          description: "Run in the agent's pod: fedctl agent doctor"
      - alert: FedsiloAgentAwaitsApproval
        expr: max by (namespace, fedjob) (fedsilo_agent_job_state{namespace!="", state="AwaitingApproval"}) == 1
        for: 5m
        labels: {severity: info}
        annotations:
          summary: The job {{ $labels.fedjob }} awaits this hospital's decision.
          description: "Run in the agent's pod: fedctl agent jobs"
      - alert: FedsiloAgentBlocked
        expr: max by (namespace, fedjob) (fedsilo_agent_job_state{namespace!="", state="Blocked"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: This hospital cannot take part in the job {{ $labels.fedjob }}.
          description: The agent's log says why.
      # An agent that has not enrolled reports 0.
      - alert: FedsiloAgentCertificateExpiring
        expr: |
          min by (namespace) (
            fedsilo_certificate_days_left{namespace!=""} != 0
            and on (namespace, pod) fedsilo_build_info{namespace!="", component="agent"}
          ) < 7
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The silo's certificate has under 7 days left.
          description: Restore contact with the hub. Once it has run out, the silo needs a new invitation.
      - alert: FedsiloToolUnavailable
        expr: max by (namespace, tool) (fedsilo_scheduler_healthy_replicas{namespace!=""}) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Users get no answers from the tool {{ $labels.tool }}.
          description: Read the log of the container that holds its model.
