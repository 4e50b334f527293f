# A topic of the cluster in cluster.yaml. Deleting this resource keeps the topic and its records.
apiVersion: millrace.dev/v1
kind: Topic
metadata:
  name: orders
spec:
  cluster: demo
  partitions: 6
  config:
    retention.ms: 604800000
