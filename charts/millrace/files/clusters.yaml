# Generated from operator/src/resources by `cargo xtask crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: clusters.millrace.dev
spec:
  group: millrace.dev
  names:
    categories:
    - millrace
    kind: Cluster
    plural: clusters
    shortNames:
    - mrc
    singular: cluster
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .spec.replicas
      name: Replicas
      type: integer
    - jsonPath: .status.readyReplicas
      name: Up
      type: integer
    - jsonPath: .status.bootstrapServers
      name: Bootstrap
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: A cluster of Millrace brokers, which Kafka clients reach at NAME-bootstrap.
        properties:
          spec:
            description: The brokers to run.
            properties:
              allowedNamespaces:
                description: Other namespaces whose resources may use this cluster, or "*" for all.
                items:
                  pattern: ^(\*|[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)$
                  type: string
                type: array
              config:
                default: {}
                description: Broker settings under Kafka's names, as strings, numbers or booleans. A change restarts the brokers one at a time.
                properties:
                  advertised.listeners:
                    description: 'Not allowed: the operator sets this key.'
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: the operator sets this key
                      rule: 'false'
                  broker.id:
                    description: 'Not allowed: the operator sets this key.'
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: the operator sets this key
                      rule: 'false'
                  cluster.id:
                    description: 'Not allowed: the operator sets this key.'
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: the operator sets this key
                      rule: 'false'
                  controller.listener.names:
                    description: 'Not allowed: the operator sets this key.'
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: the operator sets this key
                      rule: 'false'
                  controller.quorum.bootstrap.servers:
                    description: 'Not allowed: the operator sets this key.'
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: the operator sets this key
                      rule: 'false'
                  controller.quorum.voters:
                    description: 'Not allowed: the operator sets this key.'
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: the operator sets this key
                      rule: 'false'
                  http.listener:
                    description: 'Not allowed: the operator sets this key.'
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: the operator sets this key
                      rule: 'false'
                  inter.broker.listener.name:
                    description: 'Not allowed: the operator sets this key.'
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: the operator sets this key
                      rule: 'false'
                  listener.security.protocol.map:
                    description: 'Not allowed: the operator sets this key.'
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: the operator sets this key
                      rule: 'false'
                  listeners:
                    description: 'Not allowed: the operator sets this key.'
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: the operator sets this key
                      rule: 'false'
                  log.dir:
                    description: 'Not allowed: the operator sets this key.'
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: the operator sets this key
                      rule: 'false'
                  log.dirs:
                    description: 'Not allowed: the operator sets this key.'
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: the operator sets this key
                      rule: 'false'
                  metadata.log.dir:
                    description: 'Not allowed: the operator sets this key.'
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: the operator sets this key
                      rule: 'false'
                  node.id:
                    description: 'Not allowed: the operator sets this key.'
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: the operator sets this key
                      rule: 'false'
                  process.roles:
                    description: 'Not allowed: the operator sets this key.'
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: the operator sets this key
                      rule: 'false'
                type: object
                x-kubernetes-preserve-unknown-fields: true
              image:
                description: The brokers' image. The default is the operator's own.
                minLength: 1
                nullable: true
                type: string
              listeners:
                default:
                - name: kafka
                  port: 9092
                description: The ports that Kafka clients inside Kubernetes connect to.
                items:
                  properties:
                    name:
                      description: The name of the listener, and of its port in pods and Services.
                      maxLength: 15
                      pattern: ^[a-z](-?[a-z0-9])*$
                      type: string
                      x-kubernetes-validations:
                      - message: the names controller and http are taken
                        rule: '!(self in [''controller'', ''http''])'
                    port:
                      description: The port, on the Services and in the pods.
                      format: int32
                      maximum: 65535.0
                      minimum: 1024.0
                      type: integer
                      x-kubernetes-validations:
                      - message: ports 8080 (HTTP) and 9093 (between brokers) are taken
                        rule: '!(self in [8080, 9093])'
                  required:
                  - name
                  - port
                  type: object
                maxItems: 16
                minItems: 1
                type: array
                x-kubernetes-list-map-keys:
                - name
                x-kubernetes-list-type: map
                x-kubernetes-validations:
                - message: each listener needs a port of its own
                  rule: self.all(a, self.exists_one(b, a.port == b.port))
              paused:
                default: false
                description: While true, the operator changes none of this cluster's objects and restarts no pod.
                type: boolean
              podTemplate:
                description: 'A pod template that is merged over the operator''s, lists by name. To take something away, use "$patch: delete" or "$patch: replace" as in a strategic merge patch; null has no effect. The broker''s container is named "broker".'
                type: object
                x-kubernetes-preserve-unknown-fields: true
              replicas:
                default: 1
                description: The number of brokers. A cluster under three has no redundancy.
                format: int32
                maximum: 500.0
                minimum: 1.0
                type: integer
              resources:
                description: The CPU and memory of each broker.
                nullable: true
                properties:
                  limits:
                    additionalProperties:
                      pattern: ^[0-9]+(\.[0-9]+)?([KMGTPE]i|[mkMGTPE]|[eE][0-9]{1,2})?$
                      x-kubernetes-preserve-unknown-fields: true
                    description: The most that each pod may use.
                    type: object
                  requests:
                    additionalProperties:
                      pattern: ^[0-9]+(\.[0-9]+)?([KMGTPE]i|[mkMGTPE]|[eE][0-9]{1,2})?$
                      x-kubernetes-preserve-unknown-fields: true
                    description: 'What each pod is guaranteed, such as cpu: 1 and memory: 1Gi.'
                    type: object
                type: object
              storage:
                description: The volume of each broker.
                properties:
                  deleteClaims:
                    default: false
                    description: Whether deleting the Cluster also deletes its volume claims, and with them the data.
                    type: boolean
                  size:
                    description: The size of each volume, such as 10Gi. It can grow where the storage class allows that.
                    maxLength: 32
                    pattern: ^[0-9]+(\.[0-9]+)?([KMGTPE]i|[mkMGTPE]|[eE][0-9]{1,2})?$
                    type: string
                    x-kubernetes-validations:
                    - message: the size must be above zero
                      rule: quantity(self).isGreaterThan(quantity('0'))
                    - message: volumes cannot shrink
                      rule: '!quantity(self).isLessThan(quantity(oldSelf))'
                  storageClassName:
                    description: The storage class. The default is that of the Kubernetes cluster.
                    maxLength: 253
                    nullable: true
                    type: string
                required:
                - size
                type: object
                x-kubernetes-validations:
                - message: storageClassName cannot change
                  rule: has(self.storageClassName) == has(oldSelf.storageClassName) && (!has(self.storageClassName) || self.storageClassName == oldSelf.storageClassName)
            required:
            - storage
            type: object
          status:
            description: What the operator last saw of the cluster.
            nullable: true
            properties:
              bootstrapServers:
                description: The address of the first listener, for clients in this namespace.
                nullable: true
                type: string
              clusterId:
                description: The id that the brokers reported. Once it is set, a new pod never forms another cluster.
                nullable: true
                type: string
              conditions:
                description: 'Ready: the cluster runs as specified. Available: clients can connect.'
                items:
                  description: Condition contains details for one aspect of the current state of this API Resource.
                  properties:
                    lastTransitionTime:
                      description: lastTransitionTime is the last time the condition transitioned from one status to another. This should be when the underlying condition changed.  If that is not known, then using the time when the API field changed is acceptable.
                      format: date-time
                      type: string
                    message:
                      description: message is a human readable message indicating details about the transition. This may be an empty string.
                      type: string
                    observedGeneration:
                      description: observedGeneration represents the .metadata.generation that the condition was set based upon. For instance, if .metadata.generation is currently 12, but the .status.conditions[x].observedGeneration is 9, the condition is out of date with respect to the current state of the instance.
                      format: int64
                      type: integer
                    reason:
                      description: reason contains a programmatic identifier indicating the reason for the condition's last transition. Producers of specific condition types may define expected values and meanings for this field, and whether the values are considered a guaranteed API. The value should be a CamelCase string. This field may not be empty.
                      type: string
                    status:
                      description: status of the condition, one of True, False, Unknown.
                      type: string
                    type:
                      description: type of condition in CamelCase or in foo.example.com/CamelCase.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              readyReplicas:
                description: The number of brokers that are ready.
                format: int32
                nullable: true
                type: integer
              replicas:
                description: The number of brokers that the cluster has.
                format: int32
                nullable: true
                type: integer
              selector:
                description: The label selector of the brokers' pods.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: Cluster
        type: object
        x-kubernetes-validations:
        - message: 'the name becomes part of Service names: use up to 45 lower-case letters, digits and ''-'', starting with a letter'
          rule: self.metadata.name.matches('^[a-z]([-a-z0-9]{0,43}[a-z0-9])?$')
    served: true
    storage: true
    subresources:
      scale:
        labelSelectorPath: .status.selector
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
      status: {}
