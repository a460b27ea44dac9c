# What `make demo` runs: a small model, so that it takes under a minute.
apiVersion: fedsilo.dev/v1alpha1
kind: FederatedJob
metadata: {name: demo}
spec:
  purpose: Try fedsilo out.
  dataset: demo
  classes: [benign, malignant]
  model: {name: mobilenetv2_100, train: head}
  rounds: 10
  training: {localEpochs: 5}
