{{- if .Values.networkPolicy.enabled }}
{{- /* For each component: its port, and the components that call it there. */}}
{{- $callers := dict
  "operator" (list "services" "portal" "container")
  "hub" list
  "aggregator" (list "grpc" "operator" "hub")
  "agent" list
  "portal" list
  "scheduler" (list "http" "portal")
  "container" (list "http" "scheduler")
  "adapter" (list "http" "scheduler")
}}
{{- range $component, $called := $callers }}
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
    {{- else if and (eq $component "portal") $.Values.networkPolicy.portalFrom }}
    - ports: [{port: http}]
      from: {{ toJson $.Values.networkPolicy.portalFrom }}
    {{- else if $called }}
    - ports: [{port: {{ first $called }}}]
      from:
        {{- range rest $called }}
        - podSelector:
            matchLabels: {{- include "fedsilo.selector" . | nindent 14 }}
        {{- end }}
    {{- end }}
{{- end }}
{{- end }}
