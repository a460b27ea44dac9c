# Skin lesions with differential privacy. HAM10000 names no patients, so lesions stand for them.
#   fedctl simulate examples/ham10000-private.yaml --data HAM10000 --silo-by dataset --out runs/dp
apiVersion: fedsilo.dev/v1alpha1
kind: FederatedJob
metadata: {name: skin-private}
spec:
  purpose: Classify pigmented skin lesions in dermatoscopic images.
  dataset: ham10000
  classes: [akiec, bcc, bkl, df, mel, nv, vasc]
  model: {name: mobilenetv2_100}
  privacy: {epsilon: 3}
