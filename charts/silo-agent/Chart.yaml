apiVersion: v2
name: silo-agent
description: A hospital's agent for fedsilo. It dials out to the coordinator, and images stay where they are.
type: application
version: 0.3.0
appVersion: 0.3.0
kubeVersion: ">=1.28.0-0"
