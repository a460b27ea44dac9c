# Skin lesions, with HAM10000's four real sources as silos.
#   fedctl simulate examples/ham10000.yaml --data HAM10000 --silo-by dataset --out runs/ham10000
apiVersion: fedsilo.dev/v1alpha1
kind: FederatedJob
metadata: {name: skin}
spec:
  purpose: Classify pigmented skin lesions in dermatoscopic images.
  dataset: ham10000
  classes: [akiec, bcc, bkl, df, mel, nv, vasc]
  model: {name: mobilenetv2_100}
