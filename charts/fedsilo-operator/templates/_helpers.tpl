{{/* Names are fixed, because a namespace holds one federation and fedctl looks for them. */}}

{{- define "fedsilo.labels" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
app.kubernetes.io/part-of: fedsilo
{{- end }}

{{/* Takes the component's name. */}}
{{- define "fedsilo.selector" -}}
app.kubernetes.io/part-of: fedsilo
app.kubernetes.io/component: {{ . }}
{{- end }}

{{- define "fedsilo.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}
{{- end }}

{{- define "fedsilo.hubAddress" -}}
fedsilo-hub.{{ .Release.Namespace }}.svc:{{ .Values.hub.service.port }}
{{- end }}

{{- define "fedsilo.publicAddress" -}}
{{ .Values.hub.publicAddress | default (include "fedsilo.hubAddress" .) }}
{{- end }}

{{/* Every pod's environment. */}}
{{- define "fedsilo.env" -}}
- {name: FEDSILO_LOG_LEVEL, value: {{ .Values.logLevel }}}
{{- with .Values.proxy.url }}
- {name: https_proxy, value: {{ quote . }}}
- {name: no_proxy, value: {{ list ".svc" ".cluster.local" $.Values.proxy.noProxy | compact | join "," | quote }}}
{{- end }}
{{- end }}

{{/* Takes (list . COMPONENT SETTINGS). Ends inside the one container. */}}
{{- define "fedsilo.deployment" -}}
{{- $values := (first .).Values }}
{{- $component := index . 1 }}
{{- $settings := index . 2 }}
{{- with first . -}}
apiVersion: v1
kind: ConfigMap
metadata:
  name: fedsilo-{{ $component }}
  labels: {{- include "fedsilo.labels" . | nindent 4 }}
data:
  settings.yaml: | {{- $settings | nindent 4 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: fedsilo-{{ $component }}
  labels: {{- include "fedsilo.labels" . | nindent 4 }}
    app.kubernetes.io/component: {{ $component }}
spec:
  # One at a time: two would each write their own view into the same statuses.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "fedsilo.selector" $component | nindent 6 }}
  template:
    metadata:
      labels: {{- include "fedsilo.labels" . | nindent 8 }}
        app.kubernetes.io/component: {{ $component }}
      annotations:
        fedsilo.dev/settings: {{ sha256sum $settings }}
    spec:
      serviceAccountName: fedsilo-{{ $component }}
      enableServiceLinks: false
      {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "priorityClassName" }}
      {{- with get $values $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      securityContext:
        runAsNonRoot: true
        {{- with .Values.runAsUser | int }}
        runAsUser: {{ . }}
        runAsGroup: {{ . }}
        fsGroup: {{ . }}
        {{- end }}
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: {{ $component }}
          image: {{ include "fedsilo.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [fedsilo-{{ $component }}, /etc/fedsilo/settings/settings.yaml]
          resources: {{ toJson (get .Values $component).resources }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
{{- end }}
{{- end }}
