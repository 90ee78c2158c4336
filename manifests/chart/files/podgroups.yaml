# The PodGroup of kubernetes-sigs/scheduler-plugins, field for field, except that
# minMember may be 0. A cluster that has that project's definition can keep it.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.scheduling.x-k8s.io
spec:
  group: scheduling.x-k8s.io
  scope: Namespaced
  names:
    kind: PodGroup
    listKind: PodGroupList
    plural: podgroups
    singular: podgroup
    shortNames: [pg, pgs]
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - {name: Phase, type: string, jsonPath: .status.phase}
    - {name: MinMember, type: integer, jsonPath: .spec.minMember}
    - {name: Running, type: integer, jsonPath: .status.running}
    - {name: Succeeded, type: integer, jsonPath: .status.succeeded}
    - {name: Failed, type: integer, jsonPath: .status.failed}
    - {name: Age, type: date, jsonPath: .metadata.creationTimestamp}
    schema:
      openAPIV3Schema:
        type: object
        description: A gang. Pods join it with the label scheduling.x-k8s.io/pod-group.
        properties:
          apiVersion: {type: string}
          kind: {type: string}
          metadata: {type: object}
          spec:
            type: object
            description: What the gang needs in order to start.
            properties:
              minMember:
                type: integer
                format: int32
                minimum: 0
                description: How many members must fit at once before any is bound. With 0 or none, they are no gang.
              minResources:
                type: object
                description: What those members request together. The gang creates pods once a ResourceQuota has this much room.
                additionalProperties:
                  x-kubernetes-int-or-string: true
                  anyOf:
                  - type: integer
                  - type: string
                  minimum: 0
                  maxLength: 64
                  pattern: '^[+]?([0-9]+[.]?[0-9]*|[.][0-9]+)([KMGTPE]i|[numkMGTPE]|[eE][+-]?[0-9]{1,2})?$'
              scheduleTimeoutSeconds:
                type: integer
                format: int32
                description: How long members that have a node wait for the others.
          status:
            type: object
            description: What the scheduler last saw of the members.
            properties:
              phase:
                type: string
                description: Pending, Scheduling, Running, Finished or Failed.
              occupiedBy:
                type: string
                description: The workload that owns the members.
              running:
                type: integer
                format: int32
                description: Members in the phase Running.
              succeeded:
                type: integer
                format: int32
                description: Members in the phase Succeeded.
              failed:
                type: integer
                format: int32
                description: Members in the phase Failed.
              scheduleStartTime:
                type: string
                format: date-time
                description: When scheduling began.
