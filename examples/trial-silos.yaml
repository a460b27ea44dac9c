# Three managed silos on the images of trial-images.yaml. Apply this once that job is complete: a
# silo mounts the volume read-only, and if it is the first, Kubernetes never makes it writable.
apiVersion: fedsilo.dev/v1alpha1
kind: Silo
metadata: {name: trial-1}
spec: {managed: {datasets: {demo: {claimName: trial-images, path: "1"}}}}
---
apiVersion: fedsilo.dev/v1alpha1
kind: Silo
metadata: {name: trial-2}
spec: {managed: {datasets: {demo: {claimName: trial-images, path: "2"}}}}
---
apiVersion: fedsilo.dev/v1alpha1
kind: Silo
metadata: {name: trial-3}
spec: {managed: {datasets: {demo: {claimName: trial-images, path: "3"}}}}
