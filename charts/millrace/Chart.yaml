apiVersion: v2
name: millrace
description: The operator of Millrace, Kafka-compatible event streaming for Kubernetes
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
keywords: [kafka, streaming, operator]
