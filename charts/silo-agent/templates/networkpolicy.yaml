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
  {{- $isServing := include "silo.isServing" . }}
  {{- $toMetrics := and .Values.metrics.enabled $policy.metricsFrom }}
  {{- $toPortal := and $isServing $policy.portalFrom }}
  {{- if or $toMetrics $toPortal }}
  ingress:
    {{- with $toMetrics }}
    - ports: [{port: metrics}{{ if $isServing }}, {port: serving-metrics}{{ end }}]
      from: {{ toJson . }}
    {{- end }}
    {{- with $toPortal }}
    - ports: [{port: http}]
      from: {{ toJson . }}
    {{- end }}
  {{- end }}
  {{- with $policy.egress }}
  egress:
    - ports: [{port: 53, protocol: UDP}, {port: 53, protocol: TCP}]
    {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
