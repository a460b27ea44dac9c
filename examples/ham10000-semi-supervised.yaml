# The coordinator lends its labelled images to four hospitals that have no labels. Without
# coordinatorSet, the labels stay at the silos and no image moves.
#   fedctl simulate examples/ham10000-semi-supervised.yaml --data HAM10000 --silos 4 --labelled 0.2 --out runs/semi
apiVersion: fedsilo.dev/v1alpha1
kind: FederatedJob
metadata: {name: skin}
spec:
  purpose: Classify pigmented skin lesions in dermatoscopic images.
  dataset: ham10000
  classes: [akiec, bcc, bkl, df, mel, nv, vasc]
  model: {name: convnext_atto, train: all, imageSize: 96}
  strategy: {name: semi-supervised}
  coordinatorSet: {shareable: true}
