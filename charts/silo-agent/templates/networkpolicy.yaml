{{- $policy := .Values.networkPolicy }}
{{- if $policy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "silo.metadata" (list . "" dict) | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "silo.selector" . | nindent 6 }}
  policyTypes: [Ingress{{ if $policy.egress }}, Egress{{ end }}]
  {{- /* An empty `from` would admit everyone. */}}
  {{- if and .Values.metrics.enabled $policy.metricsFrom }}
  ingress:
    - ports: [{port: metrics}]
      from:
        {{- toYaml $policy.metricsFrom | nindent 8 }}
  {{- end }}
  {{- with $policy.egress }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
