{{- if include "silo.isServing" . }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "silo.metadata" (list . "-serving" dict) | nindent 2 }}
data:
  serving.yaml: |
    {{- include "silo.servingSettings" . | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "silo.metadata" (list . "-portal" dict) | nindent 2 }}
spec:
  selector:
    {{- include "silo.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 8080, targetPort: http}
{{- include "silo.claim" (list . "-portal" .Values.serving.storage) }}
{{- end }}
