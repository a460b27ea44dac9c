apiVersion: fedsilo.dev/v1alpha1
kind: FederatedJob
metadata:
  name: second
spec:
  dataset: slides
  classes:
  - benign
  - malignant
  model:
    name: test_efficientnet_gn
    train: head
    imageSize: 32
    startFrom: first
  rounds: 8
  strategy:
    name: scaffold
