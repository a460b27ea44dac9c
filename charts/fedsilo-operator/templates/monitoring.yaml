{{- $labels := include "fedsilo.labels" . | fromYaml }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: fedsilo
  labels: {{ merge (dict) .Values.prometheusRule.labels $labels | toJson }}
spec:
  {{- .Files.Get "alerts/coordinator.yaml" | replace `namespace!=""` (printf "namespace=%q" .Release.Namespace) | nindent 2 }}
{{- end }}
{{- if .Values.dashboards.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: fedsilo-dashboard
  labels: {{ merge (dict) .Values.dashboards.labels $labels | toJson }}
data:
  fedsilo-coordinator.json: {{ .Files.Get "dashboards/coordinator.json" | quote }}
  fedsilo-serving.json: {{ .Files.Get "dashboards/serving.json" | quote }}
{{- end }}
