# Generated from operator/src/resources by `cargo xtask crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: users.millrace.dev
spec:
  group: millrace.dev
  names:
    categories:
    - millrace
    kind: User
    plural: users
    shortNames:
    - mru
    singular: user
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
    - jsonPath: .status.userName
      name: User
      type: string
    - jsonPath: .status.secretName
      name: Secret
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: A client of a Millrace cluster. It yields a Secret with credentials and client.properties. Deleting it revokes them, with its ACLs and quotas.
        properties:
          spec:
            description: The user to keep.
            properties:
              acls:
                description: 'All of the user''s ACLs: others are removed. They count once the Cluster has authorization.'
                items:
                  properties:
                    deny:
                      default: false
                      description: Whether this forbids, whatever else allows.
                      type: boolean
                    host:
                      description: The IP address that the user connects from. The default is any.
                      maxLength: 45
                      nullable: true
                      pattern: ^(\*|[0-9]{1,3}(\.[0-9]{1,3}){3}|[0-9A-Fa-f.]*:[0-9A-Fa-f:.]+)$
                      type: string
                    name:
                      description: The resource's name, or * for all.
                      maxLength: 255
                      minLength: 1
                      nullable: true
                      type: string
                    operations:
                      description: Of Read, Write, Create, Delete, Alter, Describe, DescribeConfigs, AlterConfigs, ClusterAction, IdempotentWrite and All.
                      items:
                        enum:
                        - Read
                        - Write
                        - Create
                        - Delete
                        - Alter
                        - Describe
                        - DescribeConfigs
                        - AlterConfigs
                        - ClusterAction
                        - IdempotentWrite
                        - All
                        type: string
                      maxItems: 11
                      minItems: 1
                      type: array
                    prefixed:
                      default: false
                      description: Whether the name is a prefix.
                      type: boolean
                    resource:
                      description: Topic, Group, TransactionalId or Cluster.
                      enum:
                      - Topic
                      - Group
                      - TransactionalId
                      - Cluster
                      type: string
                  required:
                  - operations
                  - resource
                  type: object
                  x-kubernetes-validations:
                  - message: the Cluster has no name, and every other resource has one
                    rule: 'self.resource == ''Cluster'' ? !has(self.name) && !self.prefixed : has(self.name)'
                  - message: 'a * matches only when it stands alone: use prefixed'
                    rule: '!has(self.name) || !self.name.endsWith(''*'') || self.name == ''*'' && !self.prefixed'
                maxItems: 1000
                type: array
              authentication:
                description: How it proves itself. Without this the resource has only ACLs and quotas, as for the name ANONYMOUS.
                nullable: true
                properties:
                  clientCa:
                    description: The CA, as PEM, of a certificate that the user already has. The Cluster's Tls listeners then admit all that it has signed.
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
                  password:
                    description: A password that the user already has. The default is a new one.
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
                  type:
                    description: ScramSha512 or ScramSha256 for a password, or Tls for a certificate.
                    enum:
                    - ScramSha256
                    - ScramSha512
                    - Tls
                    type: string
                required:
                - type
                type: object
                x-kubernetes-validations:
                - message: password goes with SCRAM, and clientCa with Tls
                  rule: 'self.type == ''Tls'' ? !has(self.password) : !has(self.clientCa)'
              cluster:
                description: The Cluster's name, or namespace/name if it lists this namespace in its allowedNamespaces.
                maxLength: 109
                pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?/)?[a-z]([-a-z0-9]*[a-z0-9])?$
                type: string
                x-kubernetes-validations:
                - message: a user cannot move to another cluster
                  rule: self == oldSelf
              listener:
                description: The listener that client.properties is for. The default is the first with the user's kind of authentication.
                maxLength: 15
                minLength: 1
                nullable: true
                type: string
              quotas:
                description: Its limits, on each broker.
                nullable: true
                properties:
                  consumerByteRate:
                    description: The bytes a second that it may read.
                    format: int64
                    maximum: 1000000000000.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                  producerByteRate:
                    description: The bytes a second that it may write.
                    format: int64
                    maximum: 1000000000000.0
                    minimum: 1.0
                    nullable: true
                    type: integer
                type: object
              secretName:
                description: The Secret to write. The default is the resource's name.
                maxLength: 253
                nullable: true
                pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                type: string
              userName:
                description: The user's name, for names that Kubernetes does not allow. With clientCa it may be a whole subject, such as CN=a,O=b. The default is the resource's name.
                maxLength: 255
                nullable: true
                pattern: ^[^\x00-\x1f]+$
                type: string
                x-kubernetes-validations:
                - message: 'names that begin with millrace: are reserved'
                  rule: '!self.startsWith(''millrace:'')'
            required:
            - cluster
            type: object
            x-kubernetes-validations:
            - message: the kind of authentication cannot change
              rule: has(self.authentication) == has(oldSelf.authentication) && (!has(self.authentication) || self.authentication.type == oldSelf.authentication.type && has(self.authentication.clientCa) == has(oldSelf.authentication.clientCa))
            - message: the name in a certificate has only letters, digits and - . _ @
              rule: '!has(self.userName) || !has(self.authentication) || self.authentication.type != ''Tls'' || has(self.authentication.clientCa) || self.userName.matches(''^[-A-Za-z0-9._@]+$'')'
          status:
            description: What the operator last saw of the user.
            nullable: true
            properties:
              certificates:
                description: Its certificates that are in force.
                items:
                  properties:
                    expires:
                      description: When it expires, in seconds since 1970.
                      format: int64
                      type: integer
                    serial:
                      description: Its serial number, in hexadecimal.
                      type: string
                  required:
                  - expires
                  - serial
                  type: object
                type: array
              conditions:
                description: 'Ready: the brokers know the user as specified, and its Secret is written.'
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
              passwordVersion:
                description: The version of that Secret whose password the brokers have.
                nullable: true
                type: string
              secretName:
                description: The Secret that an application can mount.
                nullable: true
                type: string
              userName:
                description: The name by which the brokers know it.
                nullable: true
                type: string
            type: object
        required:
        - spec
        title: User
        type: object
        x-kubernetes-validations:
        - message: a user cannot be renamed
          rule: '(has(self.spec.userName) ? self.spec.userName : self.metadata.name) == (has(oldSelf.spec.userName) ? oldSelf.spec.userName : oldSelf.metadata.name)'
        - message: secretName cannot change once the Secret is written
          rule: '!has(oldSelf.status) || !has(oldSelf.status.secretName) || (has(self.spec.secretName) ? self.spec.secretName : self.metadata.name) == (has(oldSelf.spec.secretName) ? oldSelf.spec.secretName : oldSelf.metadata.name)'
    served: true
    storage: true
    subresources:
      status: {}
