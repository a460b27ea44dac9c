{{- define "fedsilo.operatorSettings" -}}
namespace: {{ quote .Release.Namespace }}
hub:
  address: {{ include "fedsilo.hubAddress" . | quote }}
  publicAddress: {{ include "fedsilo.publicAddress" . | quote }}
  otherHosts: {{ toJson .Values.hub.otherHosts }}
pods:
  image: {{ include "fedsilo.image" . | quote }}
  imagePullPolicy: {{ .Values.image.pullPolicy }}
  imagePullSecrets: [{{ range .Values.imagePullSecrets }}{{ quote .name }}, {{ end }}]
  serviceAccountName: fedsilo-workload
  runAsUser: {{ int .Values.runAsUser }}
  storageClassName: {{ .Values.storageClassName | default nil | toJson }}
  weightsClaim: {{ .Values.weights.existingClaim | default nil | toJson }}
  weightsDownload: {{ .Values.weights.download }}
  env: {{- include "fedsilo.env" . | nindent 4 }}
store:
  {{- with .Values.store.s3 }}
  {{- if .bucket }}
  s3:
    bucket: {{ quote .bucket }}
    prefix: {{ quote .prefix }}
    endpoint: {{ .endpoint | default nil | toJson }}
    region: {{ .region | default nil | toJson }}
  {{- else }}
  folder: /var/lib/fedsilo/models
  {{- end }}
  {{- end }}
services:
  operatorAddress: fedsilo-operator.{{ .Release.Namespace }}.svc:9092
  listen: 0.0.0.0:9092
certificateSeconds: {{ mul .Values.certificateDays 86400 }}
metricsPort: 9090
healthPort: 8080
{{- end }}

{{- $onVolume := not .Values.store.s3.bucket }}
{{- include "fedsilo.deployment" (list . "operator" (include "fedsilo.operatorSettings" .)) }}
          env: {{- include "fedsilo.env" . | nindent 12 }}
            # The node's own cloud identity is not the operator's to use.
            - {name: AWS_EC2_METADATA_DISABLED, value: "true"}
          {{- with .Values.store.s3.existingSecret }}
          envFrom: [{secretRef: {name: {{ quote . }}}}]
          {{- end }}
          ports:
            - {name: metrics, containerPort: 9090}
            - {name: services, containerPort: 9092}
            - {name: health, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 1
            failureThreshold: 180
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 30
            timeoutSeconds: 10
          volumeMounts:
            - {name: settings, mountPath: /etc/fedsilo/settings}
            - {name: tmp, mountPath: /tmp}
            {{- if $onVolume }}
            - {name: store, mountPath: /var/lib/fedsilo}
            {{- end }}
      volumes:
        - {name: settings, configMap: {name: fedsilo-operator}}
        - {name: tmp, emptyDir: {}}
        {{- if $onVolume }}
        - name: store
          persistentVolumeClaim:
            claimName: {{ .Values.store.existingClaim | default "fedsilo-models" | quote }}
        {{- end }}
---
# For the pods of ModelServices, which show a token over TLS.
apiVersion: v1
kind: Service
metadata:
  name: fedsilo-operator
  labels: {{- include "fedsilo.labels" . | nindent 4 }}
spec:
  selector: {{- include "fedsilo.selector" "operator" | nindent 4 }}
  ports: [{name: services, port: 9092, targetPort: services, appProtocol: https}]
{{- if and $onVolume (not .Values.store.existingClaim) }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: fedsilo-models
  labels: {{- include "fedsilo.labels" . | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.storageClassName }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ quote .Values.store.size }}}
{{- end }}
