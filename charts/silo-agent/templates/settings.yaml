apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "silo.metadata" (list . "-settings" dict) | nindent 2 }}
data:
  agent.yaml: |
    {{- include "silo.settings" . | nindent 4 }}
{{- if include "silo.invitation" . }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "silo.metadata" (list . "-invitation" dict) | nindent 2 }}
data:
  invitation: {{ include "silo.invitation" . }}
{{- end }}
