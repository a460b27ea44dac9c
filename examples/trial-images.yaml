# Made-up images, for examples/demo.yaml on a cluster of one node.
# See "Try it first" in docs/coordinator.md.
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: trial-images}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
---
apiVersion: batch/v1
kind: Job
metadata: {name: trial-images}
spec:
  template:
    spec:
      restartPolicy: OnFailure
      securityContext: {runAsNonRoot: true, fsGroup: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: generate
          image: fedsilo:0.3.0
          command: [sh, -ec]
          args: ["for n in 1 2 3; do fedctl data generate /images/$n --patients 24 --seed $n; done"]
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          volumeMounts: [{name: images, mountPath: /images}]
      volumes: [{name: images, persistentVolumeClaim: {claimName: trial-images}}]
