{{/* `helm upgrade --reuse-values` from a chart without serving has no such value. */}}
{{- define "silo.isServing" -}}
{{ if (.Values.serving).enabled }}true{{ end }}
{{- end -}}

{{- define "silo.portalDataset" -}}
{{ if include "silo.isServing" . }}{{ .Values.serving.offerAs }}{{ end }}
{{- end -}}

{{- define "silo.portalClaim" -}}
{{ .Values.serving.storage.existingClaim | default (printf "%s-portal" (include "silo.name" .)) }}
{{- end -}}

{{/* The user's own Secrets, by the folder that each is mounted as. */}}
{{- define "silo.portalSecrets" -}}
{{- with .Values.serving }}
{{- range $folder, $secret := dict "database" .databaseSecret "tls" .tlsSecret "proxy" .proxy.secretName }}
{{- if $secret }}
{{ $folder }}: {{ quote $secret }}
{{- end }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "silo.servingSettings" -}}
{{- $serving := .Values.serving -}}
{{- $settings := pick $serving "name" "title" "description" "keepDays" "limits" -}}
{{- $proxy := merge (dict "secretFile" "/etc/fedsilo/proxy/secret") (omit $serving.proxy "secretName") -}}
{{- range $key, $value := dict
  "listen" "0.0.0.0:8080"
  "state" "/var/lib/fedsilo/portal"
  "threads" $serving.threads
  "databaseUrlFile" (and $serving.databaseSecret "/etc/fedsilo/database/url")
  "tls" (and $serving.tlsSecret "/etc/fedsilo/tls")
  "proxy" (and $serving.proxy.secretName $proxy)
  "metricsPort" (and .Values.metrics.enabled 9091)
-}}
  {{- if $value -}}
    {{- $_ := set $settings $key $value -}}
  {{- end -}}
{{- end -}}
{{ toYaml $settings }}
{{- end -}}

{{/* In the agent's pod, as one node at a time may mount the volume that the model is on. */}}
{{- define "silo.servingContainer" -}}
{{- $serving := .Values.serving -}}
name: serving
image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
command: [fedctl, serve, /model]
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
resources: {{ toJson $serving.resources }}
env:
  - {name: FEDSILO_PORTAL_SETTINGS, value: /etc/fedsilo/settings/serving.yaml}
  - {name: FEDSILO_LOG_LEVEL, value: {{ .Values.logLevel }}}
ports:
  - {name: http, containerPort: 8080}
  {{- if .Values.metrics.enabled }}
  - {name: serving-metrics, containerPort: 9091}
  {{- end }}
readinessProbe:
  tcpSocket: {port: http}
  periodSeconds: 5
volumeMounts:
  - {name: serving-settings, mountPath: /etc/fedsilo/settings, readOnly: true}
  - {name: portal, mountPath: /var/lib/fedsilo}
  - {name: serving-tmp, mountPath: /tmp}
  # Only the model's folder: it sees neither the silo's keys nor its data.
  - mountPath: /model
    readOnly: true
    {{- with $serving.model.jobUid }}
    name: state
    subPath: agent/jobs/{{ . }}/model
    {{- else }}
    name: {{ include "silo.readOnlyVolume" $serving.model.claimName }}
    subPath: {{ trimAll "/" $serving.model.path | quote }}
    {{- end }}
  {{- range $folder, $_ := include "silo.portalSecrets" . | fromYaml }}
  - {name: {{ $folder }}, mountPath: /etc/fedsilo/{{ $folder }}, readOnly: true}
  {{- end }}
{{- end -}}

{{- define "silo.servingVolumes" -}}
- name: serving-settings
  configMap: {name: {{ include "silo.name" . }}-serving}
- name: portal
  persistentVolumeClaim: {claimName: {{ include "silo.portalClaim" . | quote }}}
- name: serving-tmp
  emptyDir: {}
{{- range $folder, $secret := include "silo.portalSecrets" . | fromYaml }}
- name: {{ $folder }}
  secret: {secretName: {{ quote $secret }}, defaultMode: 288}
{{- end }}
{{- end -}}
