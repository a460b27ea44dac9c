{{- if .Values.networkPolicy.enabled }}
{{- range $component := list "operator" "hub" "aggregator" "agent" }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: fedsilo-{{ $component }}
  labels: {{- include "fedsilo.labels" $ | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "fedsilo.selector" $component | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- with $.Values.networkPolicy.metricsFrom }}
    - ports: [{port: metrics}]
      from: {{ toJson . }}
    {{- end }}
    {{- if eq $component "hub" }}
    - ports: [{port: grpc}]
    {{- else if eq $component "aggregator" }}
    - ports: [{port: grpc}]
      from:
        {{- range list "operator" "hub" }}
        - podSelector:
            matchLabels: {{- include "fedsilo.selector" . | nindent 14 }}
        {{- end }}
    {{- end }}
{{- end }}
{{- end }}
