# Generated from operator/src/resources by `cargo xtask crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: connectors.millrace.dev
spec:
  group: millrace.dev
  names:
    categories:
    - millrace
    kind: Connector
    plural: connectors
    shortNames:
    - mrcn
    singular: connector
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.worker
      name: Worker
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].status
      name: Ready
      type: string
    - jsonPath: .status.conditions[?(@.type=="Ready")].reason
      name: Reason
      type: string
    - jsonPath: .status.taskCount
      name: Tasks
      type: integer
    - jsonPath: .status.runningTasks
      name: Running
      type: integer
    - jsonPath: .spec.class
      name: Class
      priority: 1
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1
    schema:
      openAPIV3Schema:
        description: A connector of a ConnectWorker. One that exists already is adopted. Each new value of the annotation millrace.dev/restart restarts it, and each of millrace.dev/reset-offsets resets its offsets.
        properties:
          spec:
            description: The connector to run.
            properties:
              autoRestart:
                default:
                  enabled: true
                description: What happens when the connector or a task fails.
                properties:
                  enabled:
                    default: true
                    description: 'Whether what has failed is restarted: at once, and then after pauses that double from 5 s to 5 min.'
                    type: boolean
                  maxRestarts:
                    description: How many restarts in a row to try. The default is no limit.
                    format: int32
                    minimum: 0.0
                    nullable: true
                    type: integer
                type: object
              class:
                description: 'The kind of connector: its class name in Kafka Connect, or the last part of that, or a plugin''s name.'
                maxLength: 1024
                pattern: ^\S+$
                type: string
              config:
                default: {}
                description: Connector settings under Kafka Connect's names, as strings, numbers or booleans. ${secret:NAME:KEY} stands for a key of a Secret that the ConnectWorker lists. Changes made by other means are undone.
                properties:
                  connector.class:
                    description: 'Not allowed: the operator sets this key.'
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: the operator sets this key
                      rule: 'false'
                  name:
                    description: 'Not allowed: the operator sets this key.'
                    nullable: true
                    x-kubernetes-int-or-string: true
                    x-kubernetes-validations:
                    - message: the operator sets this key
                      rule: 'false'
                type: object
                x-kubernetes-preserve-unknown-fields: true
              connectorName:
                description: The connector's name, for names that Kubernetes does not allow. The default is the resource's name.
                maxLength: 253
                nullable: true
                pattern: ^[^ [:cntrl:]]([^[:cntrl:]]*[^ [:cntrl:]])?$
                type: string
              state:
                default: Running
                description: Running, Paused (its tasks idle) or Stopped (it has no tasks, and keeps its offsets).
                enum:
                - Running
                - Paused
                - Stopped
                - running
                - paused
                - stopped
                type: string
              tasksMax:
                description: The most tasks to divide the work among. It wins over tasks.max in config, whose default is 1.
                format: int32
                maximum: 1000.0
                minimum: 1.0
                nullable: true
                type: integer
              worker:
                description: The ConnectWorker's name, or namespace/name if it lists this namespace in its allowedNamespaces.
                maxLength: 109
                pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?/)?[a-z]([-a-z0-9]*[a-z0-9])?$
                type: string
                x-kubernetes-validations:
                - message: a connector cannot move to another worker
                  rule: self == oldSelf
            required:
            - class
            - worker
            type: object
          status:
            description: What the operator last saw of the connector.
            nullable: true
            properties:
              autoRestart:
                description: The automatic restarts in a row. They are forgotten after 10 min of running, a new config, or a restart by annotation.
                nullable: true
                properties:
                  count:
                    description: How many there have been.
                    format: int32
                    type: integer
                  lastRestartTime:
                    description: When the last one was.
                    format: date-time
                    type: string
                required:
                - count
                - lastRestartTime
                type: object
              conditions:
                description: 'Ready: the connector and all its tasks are in the specified state.'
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
              connectorName:
                description: The connector that this resource has created or adopted, and deletes when it goes.
                nullable: true
                type: string
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                nullable: true
                type: integer
              observedResetOffsets:
                description: The last value of the annotation millrace.dev/reset-offsets that has been dealt with.
                nullable: true
                type: string
              observedRestart:
                description: The last value of the annotation millrace.dev/restart that has been dealt with.
                nullable: true
                type: string
              runningTasks:
                description: The number of tasks that are running.
                format: int32
                nullable: true
                type: integer
              state:
                description: The state of the connector itself.
                enum:
                - Unassigned
                - Running
                - Paused
                - Stopped
                - Failed
                - Restarting
                - null
                nullable: true
                type: string
              taskCount:
                description: The number of tasks, which may be below tasksMax.
                format: int32
                nullable: true
                type: integer
              tasks:
                description: The tasks.
                items:
                  properties:
                    error:
                      description: Why it has failed.
                      nullable: true
                      type: string
                    id:
                      description: Its number, from 0.
                      format: int32
                      type: integer
                    state:
                      description: Its state.
                      enum:
                      - Unassigned
                      - Running
                      - Paused
                      - Stopped
                      - Failed
                      - Restarting
                      type: string
                    worker:
                      description: The pod that has it.
                      nullable: true
                      type: string
                  required:
                  - id
                  - state
                  type: object
                type: array
            type: object
        required:
        - spec
        title: Connector
        type: object
        x-kubernetes-validations:
        - message: a connector cannot be renamed
          rule: '(has(self.spec.connectorName) ? self.spec.connectorName : self.metadata.name) == (has(oldSelf.spec.connectorName) ? oldSelf.spec.connectorName : oldSelf.metadata.name)'
    served: true
    storage: true
    subresources:
      scale:
        specReplicasPath: .spec.tasksMax
        statusReplicasPath: .status.taskCount
      status: {}
