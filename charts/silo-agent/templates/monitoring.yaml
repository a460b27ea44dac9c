{{- if .Values.serviceMonitor.enabled }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "silo.metadata" (list . "-metrics" dict) | nindent 2 }}
spec:
  clusterIP: None
  # An agent that cannot enrol is not ready, and is worth watching.
  publishNotReadyAddresses: true
  selector:
    {{- include "silo.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 9090, targetPort: metrics}
    {{- if include "silo.isServing" . }}
    - {name: serving-metrics, port: 9091, targetPort: serving-metrics}
    {{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "silo.metadata" (list . "" .Values.serviceMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "silo.selector" . | nindent 6 }}
  endpoints:
    - {port: metrics, interval: {{ .Values.serviceMonitor.interval }}}
    {{- if include "silo.isServing" . }}
    - {port: serving-metrics, interval: {{ .Values.serviceMonitor.interval }}}
    {{- end }}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "silo.metadata" (list . "" .Values.prometheusRule.labels) | nindent 2 }}
spec:
  {{- .Files.Get "alerts/hospital.yaml" | replace `namespace!=""` (printf "namespace=%q" .Release.Namespace) | nindent 2 }}
{{- end }}
{{- if .Values.dashboards.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "silo.metadata" (list . "-dashboard" .Values.dashboards.labels) | nindent 2 }}
data:
  fedsilo-hospital.json: {{ .Files.Get "dashboards/hospital.json" | quote }}
  {{- if include "silo.isServing" . }}
  fedsilo-serving.json: {{ .Files.Get "dashboards/serving.json" | quote }}
  {{- end }}
{{- end }}
