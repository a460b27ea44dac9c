{{- define "fedsilo.hubSettings" -}}
namespace: {{ quote .Release.Namespace }}
listen: "[::]:8443"
credentials: /etc/fedsilo/secret
metricsPort: 9090
{{- end }}

{{- include "fedsilo.deployment" (list . "hub" (include "fedsilo.hubSettings" .)) }}
          env: {{- include "fedsilo.env" . | nindent 12 }}
          ports:
            - {name: grpc, containerPort: 8443}
            - {name: metrics, containerPort: 9090}
          # The metrics port opens with the other, and a probe there leaves no TLS error in the log.
          startupProbe:
            tcpSocket: {port: metrics}
            periodSeconds: 1
            failureThreshold: 180
          livenessProbe:
            tcpSocket: {port: metrics}
            periodSeconds: 30
            timeoutSeconds: 10
          volumeMounts:
            - {name: settings, mountPath: /etc/fedsilo/settings}
            - {name: secret, mountPath: /etc/fedsilo/secret}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: settings, configMap: {name: fedsilo-hub}}
        # The operator writes and renews this Secret.
        - {name: secret, secret: {secretName: fedsilo-hub-tls, defaultMode: 288}}
        - {name: tmp, emptyDir: {}}
---
apiVersion: v1
kind: Service
metadata:
  name: fedsilo-hub
  labels: {{- include "fedsilo.labels" . | nindent 4 }}
  {{- with .Values.hub.service }}
  annotations: {{ toJson .annotations }}
spec:
  type: {{ .type }}
  {{- with .loadBalancerSourceRanges }}
  loadBalancerSourceRanges: {{ toJson . }}
  {{- end }}
  selector: {{- include "fedsilo.selector" "hub" | nindent 4 }}
  ports:
    - name: grpc
      port: {{ .port }}
      targetPort: grpc
      appProtocol: tls
      {{- with .nodePort }}
      nodePort: {{ . }}
      {{- end }}
  {{- end }}
