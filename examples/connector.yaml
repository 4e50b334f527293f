# Writes numbered records to the topic "numbers", each exactly once, on the workers in worker.yaml.
apiVersion: millrace.dev/v1
kind: Connector
metadata:
  name: numbers
spec:
  worker: pipes
  class: DatagenConnector
  tasksMax: 2
  config:
    kafka.topic: numbers
    records.per.second: 5
    exactly.once.support: required
    topic.creation.default.partitions: 3
    topic.creation.default.replication.factor: -1
