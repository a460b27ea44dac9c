# Training a whole model, at a size that two CPU cores can manage.
#   fedctl simulate examples/ham10000-finetune.yaml --data HAM10000 --silo-by dataset --out runs/finetune
apiVersion: fedsilo.dev/v1alpha1
kind: FederatedJob
metadata: {name: skin}
spec:
  purpose: Classify pigmented skin lesions in dermatoscopic images.
  dataset: ham10000
  classes: [akiec, bcc, bkl, df, mel, nv, vasc]
  model: {name: convnext_atto, train: all, imageSize: 128}
