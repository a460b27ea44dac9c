"""Turns FederatedJobs and Silos into pods, signs certificates, and keeps the models."""
