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
{{- if include "silo.isServing" . -}}
  {{- $serving := $values.serving -}}
  {{- if eq (empty $serving.model.jobUid) (empty $serving.model.claimName) -}}
    {{- fail "Name the model to serve: set serving.model.jobUid or serving.model.claimName, not both." -}}
  {{- end -}}
  {{- if hasKey $values.datasets $serving.offerAs -}}
    {{- fail "serving.offerAs names one of the datasets. Give the portal's images a name of their own." -}}
  {{- end -}}
  {{- $claims := list (include "silo.stateClaim" .) $values.cache.existingClaim -}}
  {{- if and $serving.model.claimName (has $serving.model.claimName (append $claims (include "silo.portalClaim" .))) -}}
    {{- fail "serving.model.claimName must stay read-only. For a model on the state volume, set serving.model.jobUid." -}}
  {{- end -}}
  {{- range $values.datasets -}}
    {{- $claims = append $claims .claimName -}}
  {{- end -}}
  {{- if has (include "silo.portalClaim" .) $claims -}}
    {{- fail "Give serving.storage a claim of its own. To offer the portal's images, set serving.offerAs." -}}
  {{- end -}}
{{- end -}}
{{- range list "serviceMonitor" "prometheusRule" "dashboards" -}}
  {{- if and (get $values .).enabled (not $values.metrics.enabled) -}}
    {{- fail (printf "%s.enabled needs the agent's metrics: --set metrics.enabled=true" .) -}}
  {{- end -}}
{{- end -}}
