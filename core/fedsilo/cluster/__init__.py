"""What the operator, the hub and fedctl share about Kubernetes."""
