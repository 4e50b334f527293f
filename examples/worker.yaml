# Two workers for the cluster in cluster.yaml. Kafka Connect's REST API is at pipes-connect:8083.
apiVersion: millrace.dev/v1
kind: ConnectWorker
metadata:
  name: pipes
spec:
  cluster: demo
  replicas: 2
  config:
    exactly.once.source.support: enabled
    key.converter: StringConverter
    value.converter.schemas.enable: false
