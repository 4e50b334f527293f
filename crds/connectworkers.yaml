# Generated from operator/src/resources by `cargo xtask crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: connectworkers.millrace.dev
spec:
  group: millrace.dev
  names:
    categories:
    - millrace
    kind: ConnectWorker
    plural: connectworkers
    shortNames:
    - mrw
    singular: connectworker
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.cluster
      name: Cluster
      type: string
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
    - jsonPath: .status.url
      name: URL
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: A group of workers that share the tasks of connectors, with Kafka Connect's REST API at NAME-connect:8083. The Secret NAME-connect has its password.
        properties:
          spec:
            description: The workers to run.
            properties:
              allowedNamespaces:
                description: Other namespaces whose Connectors may use these workers, and with them their Secrets, or "*" for all.
                items:
                  pattern: ^(\*|[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?)$
                  type: string
                type: array
              cluster:
                description: The Cluster's name, or namespace/name if it lists this namespace in its allowedNamespaces.
                maxLength: 109
                nullable: true
                pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?/)?[a-z]([-a-z0-9]*[a-z0-9])?$
                type: string
              config:
                default: {}
                description: Worker settings under Kafka Connect's names, as strings, numbers or booleans. A change restarts the workers one at a time.
                properties:
                  bootstrap.servers:
                    description: 'Not allowed: the operator sets this key.'
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: the operator sets this key
                      rule: 'false'
                  config.storage.topic:
                    description: As in Kafka Connect. The default follows from the resource's namespace and name. It cannot change.
                    maxLength: 249
                    pattern: ^[a-zA-Z0-9._-]+$
                    type: string
                  group.id:
                    description: As in Kafka Connect. The default follows from the resource's namespace and name. It cannot change.
                    maxLength: 249
                    pattern: ^[a-zA-Z0-9._-]+$
                    type: string
                  http.listener:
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
                  offset.storage.file.filename:
                    description: 'Not allowed: the operator sets this key.'
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: the operator sets this key
                      rule: 'false'
                  offset.storage.topic:
                    description: As in Kafka Connect. The default follows from the resource's namespace and name. It cannot change.
                    maxLength: 249
                    pattern: ^[a-zA-Z0-9._-]+$
                    type: string
                  rest.advertised.host.name:
                    description: 'Not allowed: the operator sets this key.'
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: the operator sets this key
                      rule: 'false'
                  rest.advertised.listener:
                    description: 'Not allowed: the operator sets this key.'
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: the operator sets this key
                      rule: 'false'
                  rest.advertised.port:
                    description: 'Not allowed: the operator sets this key.'
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: the operator sets this key
                      rule: 'false'
                  rest.basic.auth.file:
                    description: 'Not allowed: the operator sets this key.'
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: the operator sets this key
                      rule: 'false'
                  secret.directory:
                    description: 'Not allowed: the operator sets this key.'
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: the operator sets this key
                      rule: 'false'
                  secret.namespace:
                    description: 'Not allowed: the operator sets this key.'
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: the operator sets this key
                      rule: 'false'
                  status.storage.topic:
                    description: As in Kafka Connect. The default follows from the resource's namespace and name. It cannot change.
                    maxLength: 249
                    pattern: ^[a-zA-Z0-9._-]+$
                    type: string
                type: object
                x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - message: config.storage.topic cannot change
                  rule: has(self.config__dot__storage__dot__topic) == has(oldSelf.config__dot__storage__dot__topic) && (!has(self.config__dot__storage__dot__topic) || self.config__dot__storage__dot__topic == oldSelf.config__dot__storage__dot__topic)
                - message: group.id cannot change
                  rule: has(self.group__dot__id) == has(oldSelf.group__dot__id) && (!has(self.group__dot__id) || self.group__dot__id == oldSelf.group__dot__id)
                - message: offset.storage.topic cannot change
                  rule: has(self.offset__dot__storage__dot__topic) == has(oldSelf.offset__dot__storage__dot__topic) && (!has(self.offset__dot__storage__dot__topic) || self.offset__dot__storage__dot__topic == oldSelf.offset__dot__storage__dot__topic)
                - message: status.storage.topic cannot change
                  rule: has(self.status__dot__storage__dot__topic) == has(oldSelf.status__dot__storage__dot__topic) && (!has(self.status__dot__storage__dot__topic) || self.status__dot__storage__dot__topic == oldSelf.status__dot__storage__dot__topic)
              external:
                description: Any Kafka, in place of a Cluster.
                nullable: true
                properties:
                  authentication:
                    description: How the workers prove who they are.
                    nullable: true
                    properties:
                      password:
                        description: The user's password. A new one is taken up with no restart.
                        nullable: true
                        properties:
                          key:
                            description: One of its keys.
                            maxLength: 253
                            pattern: ^[-._a-zA-Z0-9]+$
                            type: string
                          secretName:
                            description: A Secret in this namespace.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            type: string
                        required:
                        - key
                        - secretName
                        type: object
                      secretName:
                        description: A Secret with tls.crt and tls.key.
                        maxLength: 253
                        nullable: true
                        pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                        type: string
                      type:
                        description: Plain, ScramSha256, ScramSha512, or Tls for a certificate.
                        enum:
                        - Plain
                        - ScramSha256
                        - ScramSha512
                        - Tls
                        type: string
                      username:
                        description: The user's name.
                        maxLength: 1024
                        minLength: 1
                        nullable: true
                        type: string
                    required:
                    - type
                    type: object
                    x-kubernetes-validations:
                    - message: the type Tls takes secretName, and the others take username and password
                      rule: 'self.type == ''Tls'' ? has(self.secretName) && !has(self.username) && !has(self.password) : has(self.username) && has(self.password) && !has(self.secretName)'
                  bootstrapServers:
                    description: Its brokers, as HOST:PORT separated by commas.
                    maxLength: 4096
                    pattern: ^[^\s,/]+:[0-9]{1,5}( *, *[^\s,/]+:[0-9]{1,5})*$
                    type: string
                  tls:
                    description: Encrypts the connections. With {} the public CAs are trusted.
                    nullable: true
                    properties:
                      ca:
                        description: The CAs to trust, as PEM. The default is the public ones.
                        nullable: true
                        properties:
                          key:
                            description: One of its keys.
                            maxLength: 253
                            pattern: ^[-._a-zA-Z0-9]+$
                            type: string
                          secretName:
                            description: A Secret in this namespace.
                            maxLength: 253
                            pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                            type: string
                        required:
                        - key
                        - secretName
                        type: object
                    type: object
                required:
                - bootstrapServers
                type: object
                x-kubernetes-validations:
                - message: authentication of the type Tls needs tls
                  rule: has(self.tls) || !has(self.authentication) || self.authentication.type != 'Tls'
              image:
                description: The workers' image, which may add plugins in /plugins. The default is the operator's own.
                minLength: 1
                nullable: true
                type: string
              podTemplate:
                description: A pod template that is merged over the operator's, as for a Cluster. The worker's container is named "worker".
                type: object
                x-kubernetes-preserve-unknown-fields: true
              replicas:
                default: 1
                description: The number of workers. With none, connectors keep their configs and offsets, and do not run.
                format: int32
                maximum: 500.0
                minimum: 0.0
                type: integer
              resources:
                description: The CPU and memory of each worker. Where neither a request nor a limit is given, it requests 100m and 64Mi.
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
              secrets:
                description: The Secrets of this namespace that connectors may use, as ${secret:NAME:KEY}. A change of this list restarts the workers; a change in a Secret restarts only the tasks that use it.
                items:
                  maxLength: 253
                  pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                  type: string
                maxItems: 100
                type: array
                x-kubernetes-list-type: set
            type: object
            x-kubernetes-validations:
            - message: set either cluster or external
              rule: has(self.cluster) != has(self.external)
            - message: workers cannot move to another cluster
              rule: has(self.cluster) == has(oldSelf.cluster) && (!has(self.cluster) || self.cluster == oldSelf.cluster)
          status:
            description: What the operator last saw of the workers.
            nullable: true
            properties:
              conditions:
                description: 'Ready: the workers run as specified.'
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
                description: The number of workers that are in their group.
                format: int32
                nullable: true
                type: integer
              replicas:
                description: The number of pods, without those that are stopping.
                format: int32
                nullable: true
                type: integer
              selector:
                description: The label selector of the workers' pods.
                nullable: true
                type: string
              url:
                description: The address of the REST API, for clients in this namespace.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: ConnectWorker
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
