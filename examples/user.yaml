# A client of the cluster in cluster.yaml, once that has a listener with `authentication: {type: ScramSha512}`.
# The Secret shop then holds its password and client.properties. Deleting this resource revokes them.
apiVersion: millrace.dev/v1
kind: User
metadata:
  name: shop
spec:
  cluster: demo
  authentication:
    type: ScramSha512
  acls:
    - {resource: Topic, name: orders, operations: [Read, Write]}
    - {resource: Group, name: shop-, prefixed: true, operations: [Read]}
  quotas:
    producerByteRate: 10485760
