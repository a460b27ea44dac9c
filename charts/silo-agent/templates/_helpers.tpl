{{/* Short enough to take a suffix. */}}
{{- define "silo.name" -}}
{{- if contains "silo" .Release.Name -}}
{{ .Release.Name | trunc 52 | trimSuffix "-" }}
{{- else -}}
{{ .Release.Name | trunc 41 | trimSuffix "-" }}-silo-agent
{{- end -}}
{{- end -}}

{{- define "silo.selector" -}}
app.kubernetes.io/name: silo-agent
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "silo.labels" -}}
{{ include "silo.selector" . }}
app.kubernetes.io/part-of: fedsilo
app.kubernetes.io/component: agent
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end -}}

{{/* Takes the root, a suffix for the name, and further labels. */}}
{{- define "silo.metadata" -}}
{{- $root := index . 0 -}}
name: {{ include "silo.name" $root }}{{ index . 1 }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- merge (include "silo.labels" $root | fromYaml) (index . 2) | toYaml | nindent 2 }}
{{- end -}}

{{- define "silo.stateClaim" -}}
{{ .Values.state.existingClaim | default (printf "%s-state" (include "silo.name" .)) }}
{{- end -}}

{{/* Takes the root, a suffix and the volume's values. The claim outlives the release. */}}
{{- define "silo.claim" -}}
{{- $volume := index . 2 }}
{{- if not $volume.existingClaim }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "silo.metadata" (list (first .) (index . 1) dict) | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Delete=false,Prune=false
spec:
  accessModes: [ReadWriteOnce]
  {{- with $volume.storageClassName }}
  storageClassName: {{ . | quote }}
  {{- end }}
  resources:
    requests:
      storage: {{ $volume.size }}
{{- end }}
{{- end -}}

{{/* In base64. An upgrade that gives none keeps the last, as the silo may not have enrolled yet. */}}
{{- define "silo.invitation" -}}
{{- if .Values.invitation -}}
{{ b64enc .Values.invitation }}
{{- else if and .Release.IsUpgrade (not .Values.invitationSecret) -}}
  {{- $last := lookup "v1" "Secret" .Release.Namespace (print (include "silo.name" .) "-invitation") -}}
  {{- if eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $last) .Release.Name -}}
{{ dig "data" "invitation" "" $last }}
  {{- end -}}
{{- end -}}
{{- end -}}

{{- define "silo.invitationSecret" -}}
{{- if include "silo.invitation" . -}}
{{ include "silo.name" . }}-invitation
{{- else -}}
{{ .Values.invitationSecret }}
{{- end -}}
{{- end -}}

{{/* Named after its claim: a pod that lists one claim twice may never start. */}}
{{- define "silo.readOnlyVolume" -}}
read-{{ sha256sum . | trunc 10 }}
{{- end -}}

{{/* A folder of the agent's own, as the top of a volume is open to the pod's group. */}}
{{- define "silo.stateFolder" -}}
/var/lib/fedsilo/agent
{{- end -}}

{{- define "silo.settings" -}}
{{- $settings := dict "state" (include "silo.stateFolder" .) "keepModel" .Values.keepModel -}}
{{- $datasets := dict -}}
{{- range $name, $dataset := .Values.datasets -}}
  {{- $source := pick $dataset "columns" "labels" -}}
  {{- $_ := set $source "path" (printf "/data/%s/%s" $name ($dataset.path | default "") | clean) -}}
  {{- with $dataset.exclude -}}
    {{- $_ := set $source "exclude" (printf "/data/%s/%s" $name . | clean) -}}
  {{- end -}}
  {{- $_ := set $datasets $name $source -}}
{{- end -}}
{{- with include "silo.portalDataset" . -}}
  {{- $_ := set $datasets . (dict "path" (printf "/data/%s" .)) -}}
{{- end -}}
{{- $weights := pick .Values.weights "download" -}}
{{- if .Values.weights.existingClaim -}}
  {{- $_ := set $weights "folder" (printf "/weights/%s" .Values.weights.path | clean) -}}
{{- end -}}
{{- $approval := .Values.approval -}}
{{- if not $approval.policy -}}
  {{- $approval = omit $approval "policy" -}}
{{- end -}}
{{- range $key, $value := dict
  "datasets" $datasets
  "weights" $weights
  "approval" $approval
  "privacy" .Values.privacy
  "hub" .Values.hub
  "threads" .Values.threads
  "ranks" (and (gt (int .Values.gpu.count) 1) .Values.gpu.count)
  "trainingHours" .Values.trainingHours
  "invitation" (and (include "silo.invitationSecret" .) "/etc/fedsilo/invitation/invitation")
  "cache" (and .Values.cache.existingClaim "/var/cache/fedsilo")
  "metricsPort" (and .Values.metrics.enabled 9090)
-}}
  {{- if $value -}}
    {{- $_ := set $settings $key $value -}}
  {{- end -}}
{{- end -}}
{{ toYaml $settings }}
{{- end -}}
