{{- if .Values.serviceMonitor.enabled }}
# Finds every fedsilo pod in the namespace, aggregators and managed silos included.
apiVersion: v1
kind: Service
metadata:
  name: fedsilo-metrics
  labels: {{- include "fedsilo.labels" . | nindent 4 }}
    app.kubernetes.io/component: metrics
spec:
  clusterIP: None
  selector: {app.kubernetes.io/part-of: fedsilo}
  ports: [{name: metrics, port: 9090, targetPort: metrics}]
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: fedsilo
  labels: {{ merge (dict) .Values.serviceMonitor.labels (include "fedsilo.labels" . | fromYaml) | toJson }}
spec:
  selector:
    matchLabels: {{- include "fedsilo.selector" "metrics" | nindent 6 }}
  endpoints:
    - {port: metrics, interval: {{ .Values.serviceMonitor.interval }}}
{{- end }}
