"""What users write: the one source of validation, the CRDs and the reference page."""
