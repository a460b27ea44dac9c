{{- $labels := include "fedsilo.labels" . | fromYaml | toJson }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: fedsilo-workload
  labels: {{ $labels }}
# Aggregators, managed silos and serving pods have no rights at all.
automountServiceAccountToken: false
{{- range $component := list "operator" "hub" }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: fedsilo-{{ $component }}
  labels: {{ $labels }}
  {{- if eq $component "operator" }}
  annotations: {{ toJson $.Values.store.s3.serviceAccountAnnotations }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: fedsilo-{{ $component }}
  labels: {{ $labels }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: fedsilo-{{ $component }}}
subjects:
  - {kind: ServiceAccount, name: fedsilo-{{ $component }}, namespace: {{ quote $.Release.Namespace }}}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fedsilo-operator
  labels: {{ $labels }}
rules:
  - {apiGroups: [fedsilo.dev], resources: [federatedjobs, modelservices, silos], verbs: [get, list, watch]}
  # For retraining, and for ttlSecondsAfterFinished.
  - {apiGroups: [fedsilo.dev], resources: [federatedjobs], verbs: [create, delete]}
  - apiGroups: [fedsilo.dev]
    resources: [federatedjobs/status, modelservices/status, silos/status]
    verbs: [update]
  # It sets no finalizer. Some clusters ask for this right of whoever sets blockOwnerDeletion.
  - apiGroups: [fedsilo.dev]
    resources: [federatedjobs/finalizers, modelservices/finalizers, silos/finalizers]
    verbs: [update]
  - apiGroups: [""]
    resources: [configmaps, persistentvolumeclaims, secrets, services]
    verbs: [get, list, watch, create, patch, delete]
  - {apiGroups: [apps], resources: [deployments], verbs: [get, list, watch, create, patch, delete]}
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
# The hub faces the network, so it can read no Secret and change no spec.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fedsilo-hub
  labels: {{ $labels }}
rules:
  - {apiGroups: [fedsilo.dev], resources: [federatedjobs], verbs: [list, watch]}
  - {apiGroups: [fedsilo.dev], resources: [silos], verbs: [get, list, watch]}
  - {apiGroups: [fedsilo.dev], resources: [silos/status], verbs: [update]}
{{- range $role := list "viewer" "researcher" }}
---
# For people. Bind it to them yourself.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: fedsilo-{{ $role }}
  labels: {{ $labels }}
rules:
  - {apiGroups: [fedsilo.dev], resources: [federatedjobs, modelservices, silos], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [events, pods, pods/log], verbs: [get, list, watch]}
  {{- if eq $role "researcher" }}
  - {apiGroups: [fedsilo.dev], resources: [federatedjobs], verbs: [create, update, patch, delete]}
  # For `fedctl model`.
  - {apiGroups: [""], resources: [pods/portforward], verbs: [get, create]}
  {{- end }}
{{- end }}
