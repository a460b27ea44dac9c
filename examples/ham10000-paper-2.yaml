# The recipe of the semi-supervised paper in docs/methods.md. It needs a GPU.
#   fedctl simulate examples/ham10000-paper-2.yaml --data HAM10000 --silos 4 --labelled 0.2 --out runs/paper-2
apiVersion: fedsilo.dev/v1alpha1
kind: FederatedJob
metadata: {name: skin}
spec:
  purpose: Classify pigmented skin lesions in dermatoscopic images.
  dataset: ham10000
  classes: [akiec, bcc, bkl, df, mel, nv, vasc]
  model: {name: densenet121, train: all, dropout: 0.2}
  strategy:
    name: semi-supervised
    semiSupervised: {method: paper, confidence: 0.95}
  coordinatorSet: {shareable: true, warmUpEpochs: 30}
  rounds: 200
  training:
    localEpochs: 1
    batchSize: 10
    learningRate: 0.0002
    adamBeta2: 0.99
    augment: [flips, shift]
    classBalance: false
  evaluation: {calibrate: false}
