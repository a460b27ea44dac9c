apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "silo.metadata" (list . "-settings" dict) | nindent 2 }}
data:
  agent.yaml: |
    {{- include "silo.settings" . | nindent 4 }}
{{- if .Values.invitation }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "silo.metadata" (list . "-invitation" dict) | nindent 2 }}
data:
  invitation: {{ b64enc .Values.invitation }}
{{- end }}
