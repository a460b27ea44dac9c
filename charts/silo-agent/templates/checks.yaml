{{- $values := .Values -}}
{{- if not $values.datasets -}}
  {{- fail "Name the data to offer: --set datasets.NAME.claimName=CLAIM" -}}
{{- end -}}
{{- if and $values.invitation $values.invitationSecret -}}
  {{- fail "Set invitation or invitationSecret, not both." -}}
{{- end -}}
{{- if and $values.invitation (not (hasPrefix "fedsilo1." (trim $values.invitation))) -}}
  {{- fail "invitation must be the whole token, which starts with fedsilo1." -}}
{{- end -}}
{{- if and .Release.IsInstall (not (or (include "silo.invitationSecret" .) $values.state.existingClaim)) -}}
  {{- if not (lookup "v1" "PersistentVolumeClaim" .Release.Namespace (include "silo.stateClaim" .)) -}}
    {{- fail "A new silo needs an invitation. Ask the coordinator for one, and --set invitation=TOKEN" -}}
  {{- end -}}
{{- end -}}
{{- if and $values.proxy.url $values.proxy.existingSecret -}}
  {{- fail "Set proxy.url or proxy.existingSecret, not both." -}}
{{- end -}}
{{- if contains "@" $values.proxy.url -}}
  {{- fail "proxy.url would show its password in the pod's spec. Use proxy.existingSecret." -}}
{{- end -}}
{{- range $name, $dataset := $values.datasets -}}
  {{- if has $dataset.claimName (list (include "silo.stateClaim" $) $values.cache.existingClaim) -}}
    {{- fail (printf "The claim of the data set %s must stay read-only. Give state and cache claims of their own." $name) -}}
  {{- end -}}
{{- end -}}
{{- range list "serviceMonitor" "prometheusRule" "dashboards" -}}
  {{- if and (get $values .).enabled (not $values.metrics.enabled) -}}
    {{- fail (printf "%s.enabled needs the agent's metrics: --set metrics.enabled=true" .) -}}
  {{- end -}}
{{- end -}}
