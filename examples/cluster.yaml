# One broker. Kafka clients in this namespace connect to demo-bootstrap:9092.
apiVersion: millrace.dev/v1
kind: Cluster
metadata:
  name: demo
spec:
  replicas: 1
  storage:
    size: 10Gi
  config:
    log.retention.hours: 72
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}
