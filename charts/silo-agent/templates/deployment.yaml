{{- $values := .Values }}
{{- $invitation := include "silo.invitationSecret" . }}
{{- $resources := deepCopy $values.resources }}
{{- if $values.gpu.count }}
  {{- $_ := merge $resources (dict "limits" (dict $values.gpu.resource $values.gpu.count)) }}
{{- end }}
{{- $readOnlyClaims := list $values.weights.existingClaim }}
{{- $isServing := include "silo.isServing" . }}
{{- if $isServing }}
  {{- $readOnlyClaims = append $readOnlyClaims $values.serving.model.claimName }}
{{- end }}
{{- range $values.datasets }}
  {{- $readOnlyClaims = append $readOnlyClaims .claimName }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "silo.metadata" (list . "" dict) | nindent 2 }}
spec:
  # Two agents must never share one journal.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "silo.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "silo.labels" . | fromYaml) $values.podLabels | toYaml | nindent 8 }}
      annotations:
        # The agent reads its settings when it starts.
        checksum/settings: {{ print (include "silo.settings" .) (include "silo.invitation" .) | sha256sum | quote }}
        {{- if $isServing }}
        checksum/serving: {{ include "silo.servingSettings" . | sha256sum | quote }}
        kubectl.kubernetes.io/default-container: agent
        {{- end }}
        {{- with $values.podAnnotations }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        {{- toYaml $values.podSecurityContext | nindent 8 }}
      {{- $placement := pick $values "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- range $key, $value := set $placement "runtimeClassName" $values.gpu.runtimeClassName }}
      {{- if $value }}
      {{- dict $key $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      containers:
        - name: agent
          image: "{{ $values.image.repository }}:{{ $values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ $values.image.pullPolicy }}
          command: [fedsilo-agent, /etc/fedsilo/settings/agent.yaml]
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          resources:
            {{- toYaml $resources | nindent 12 }}
          env:
            - {name: FEDSILO_AGENT_SETTINGS, value: /etc/fedsilo/settings/agent.yaml}
            - {name: FEDSILO_LOG_LEVEL, value: {{ $values.logLevel }}}
            # Downloaded weights outlive the pod, so a restart in mid-job needs no model hub.
            - {name: HF_HOME, value: /var/lib/fedsilo/huggingface}
            {{- if dig "limits" "cpu" "" $resources }}
            # torch would start a thread for each of the node's cores.
            - name: OMP_NUM_THREADS
              valueFrom: {resourceFieldRef: {resource: limits.cpu}}
            {{- end }}
            {{- with $values.proxy.url }}
            - {name: https_proxy, value: {{ quote . }}}
            {{- end }}
            {{- with $values.proxy.existingSecret }}
            - name: https_proxy
              valueFrom: {secretKeyRef: {name: {{ quote . }}, key: url}}
            {{- end }}
            {{- with $values.proxy.noProxy }}
            - {name: no_proxy, value: {{ quote . }}}
            {{- end }}
          # Ready means enrolled, so `helm install --wait` shows whether the invitation worked.
          readinessProbe:
            exec:
              command: [test, -s, {{ include "silo.stateFolder" . }}/identity/tls.json]
            periodSeconds: 5
            timeoutSeconds: 10
          {{- if $values.metrics.enabled }}
          ports:
            - {name: metrics, containerPort: 9090}
          # Patient, because a restart drops the silo out of the open round.
          livenessProbe:
            httpGet: {path: /metrics, port: metrics}
            initialDelaySeconds: 60
            periodSeconds: 30
            timeoutSeconds: 20
            failureThreshold: 10
          {{- end }}
          volumeMounts:
            - {name: settings, mountPath: /etc/fedsilo/settings, readOnly: true}
            - {name: state, mountPath: /var/lib/fedsilo}
            - {name: tmp, mountPath: /tmp}
            - {name: shm, mountPath: /dev/shm}
            {{- if $invitation }}
            - {name: invitation, mountPath: /etc/fedsilo/invitation, readOnly: true}
            {{- end }}
            {{- if $values.cache.existingClaim }}
            - {name: cache, mountPath: /var/cache/fedsilo}
            {{- end }}
            {{- with $values.weights.existingClaim }}
            - {name: {{ include "silo.readOnlyVolume" . }}, mountPath: /weights, readOnly: true}
            {{- end }}
            {{- range $name, $dataset := $values.datasets }}
            - name: {{ include "silo.readOnlyVolume" $dataset.claimName }}
              mountPath: /data/{{ $name }}
              readOnly: true
              {{- with $dataset.subPath }}
              subPath: {{ trimAll "/" . | quote }}
              {{- end }}
            {{- end }}
            {{- with include "silo.portalDataset" . }}
            - name: portal
              mountPath: /data/{{ . }}
              readOnly: true
              subPath: portal/datasets/{{ $values.serving.name }}
            {{- end }}
        {{- if $isServing }}
        - {{ include "silo.servingContainer" . | indent 10 | trim }}
        {{- end }}
      volumes:
        {{- if $isServing }}
        {{- include "silo.servingVolumes" . | nindent 8 }}
        {{- end }}
        - name: settings
          configMap: {name: {{ include "silo.name" . }}-settings}
        - name: state
          persistentVolumeClaim: {claimName: {{ include "silo.stateClaim" . | quote }}}
        - name: tmp
          emptyDir: {}
        - name: shm
          emptyDir: {medium: Memory, sizeLimit: {{ $values.sharedMemory }}}
        {{- with $invitation }}
        - name: invitation
          # Optional, so that a used invitation may be deleted.
          secret: {secretName: {{ quote . }}, defaultMode: 288, optional: true}
        {{- end }}
        {{- with $values.cache.existingClaim }}
        - name: cache
          persistentVolumeClaim: {claimName: {{ quote . }}}
        {{- end }}
        {{- range $readOnlyClaims | compact | uniq }}
        - name: {{ include "silo.readOnlyVolume" . }}
          # readOnly here also keeps fsGroup from changing the files' owner.
          persistentVolumeClaim: {claimName: {{ quote . }}, readOnly: true}
        {{- end }}
