{{- with .Values.hub.publicAddress }}
{{- if not (regexMatch `^(\[[0-9a-fA-F:]+\]|[A-Za-z0-9.-]+):[0-9]{1,5}$` .) }}
{{- fail "hub.publicAddress must be a host and a port, such as hub.example.org:443." }}
{{- end }}
{{- end }}
{{- with .Values.store }}
{{- if and .s3.bucket .existingClaim }}
{{- fail "Models go to one place. Set store.s3.bucket or store.existingClaim, not both." }}
{{- end }}
{{- if and (not .s3.bucket) (or .s3.endpoint .s3.existingSecret .s3.prefix) }}
{{- fail "store.s3 has no bucket. Set store.s3.bucket, or remove the other store.s3 values." }}
{{- end }}
{{- end }}
