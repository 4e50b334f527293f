# One image holds the operator and the broker. Brokers use it unless a Cluster names another.
image:
  repository: millrace
  # The default is the chart's appVersion.
  tag: ""
  # Such as sha256:0123..., which then takes the place of the tag.
  digest: ""
  pullPolicy: IfNotPresent

# For the operator, and for brokers that use its image. Each of their namespaces needs the Secrets.
imagePullSecrets: []

# Replicas elect a leader, and the others stand by.
replicas: 1

# The namespaces to manage. Empty means all. With a list, the operator has rights in those alone.
watchNamespaces: []

crds:
  # Install and upgrade the CRDs. Uninstalling never removes them.
  # Of several releases in one Kubernetes cluster, only one may have this on.
  install: true

# How often settled resources are checked for drift.
resyncSeconds: 60

log:
  level: info
  format: text

resources:
  requests: {cpu: 10m, memory: 64Mi}
  limits: {memory: 512Mi}

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
