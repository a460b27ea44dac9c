apiVersion: v2
name: fedsilo-operator
description: The coordinator's side of a fedsilo federation, with the operator, the hub and the model store.
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.30.0-0"
