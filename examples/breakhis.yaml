# The recipe of the BreakHis paper in docs/methods.md: plain FedAvg, with none of our defaults.
#   fedctl simulate examples/breakhis.yaml --data BreaKHis_v1 --silos 11 --compare --out runs/breakhis
apiVersion: fedsilo.dev/v1alpha1
kind: FederatedJob
metadata: {name: breast}
spec:
  purpose: Tell benign from malignant breast tumours in histology images.
  dataset: breakhis
  classes: [benign, malignant]
  model: {name: densenet201, train: head}
  strategy: {name: fedavg}
  rounds: 20
  training: {localEpochs: 5, batchSize: 32, learningRate: 0.001, classBalance: false}
  evaluation: {validationShare: 0, testShare: 0.3}
