{{- /* It holds the key whose fingerprint the other hospitals have approved. */}}
{{- include "silo.claim" (list . "-state" .Values.state) }}
