# The gate's policy as release 0.1.0 shipped it, which may outlive an upgrade.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-quota-gate
  labels:
    app.kubernetes.io/name: muster
spec:
  # The gate only orders pods; the quota itself still limits them.
  failurePolicy: Ignore
  paramKind:
    apiVersion: v1
    kind: ResourceQuota
  matchConstraints:
    resourceRules:
    - apiGroups: [""]
      apiVersions: [v1]
      operations: [CREATE]
      resources: [pods]
    # A gang with its minimum on a label may have no PodGroup to admit.
    objectSelector:
      matchExpressions:
      - {key: scheduling.x-k8s.io/pod-group, operator: Exists}
      - {key: scheduling.x-k8s.io/pod-group, operator: NotIn, values: [""]}
      - {key: muster.dev/min-member, operator: DoesNotExist}
  matchConditions:
  - name: a-controller-will-retry
    expression: object.metadata.?ownerReferences.orValue([]).exists(owner, owner.?controller.orValue(false))
  - name: muster-keeps-this-quota
    expression: params.metadata.?annotations[?'muster.dev/admitted-groups'].hasValue()
  variables:
  - name: group
    expression: object.metadata.labels['scheduling.x-k8s.io/pod-group']
  # Items are "name=uid" or "name". A list that would be too long is "*" and then "!name" for each group that waits.
  - name: list
    expression: "',' + params.metadata.annotations['muster.dev/admitted-groups'] + ','"
  - name: admitted
    expression: >-
      variables.list.startsWith(',*,') ?
      !variables.list.contains(',!' + variables.group + ',') :
      variables.list.contains(',' + variables.group + '=') || variables.list.contains(',' + variables.group + ',')
  # The rest is how a quota's scopes choose pods.
  - name: priorityClass
    expression: object.spec.?priorityClassName.orValue('')
  - name: affinityTerms
    expression: >-
      object.spec.?affinity.?podAffinity.?requiredDuringSchedulingIgnoredDuringExecution.orValue([]) +
      object.spec.?affinity.?podAntiAffinity.?requiredDuringSchedulingIgnoredDuringExecution.orValue([]) +
      object.spec.?affinity.?podAffinity.?preferredDuringSchedulingIgnoredDuringExecution.orValue([]).map(t, t.podAffinityTerm) +
      object.spec.?affinity.?podAntiAffinity.?preferredDuringSchedulingIgnoredDuringExecution.orValue([]).map(t, t.podAffinityTerm)
  - name: inScope
    expression: >-
      {
        'Terminating': has(object.spec.activeDeadlineSeconds),
        'NotTerminating': !has(object.spec.activeDeadlineSeconds),
        'BestEffort': object.status.qosClass == 'BestEffort',
        'NotBestEffort': object.status.qosClass != 'BestEffort',
        'PriorityClass': variables.priorityClass != '',
        'CrossNamespacePodAffinity': variables.affinityTerms.exists(t, has(t.namespaces) || has(t.namespaceSelector))
      }
  - name: covered
    expression: >-
      params.spec.?scopes.orValue([]).all(name, variables.inScope[?name].orValue(false)) &&
      params.spec.?scopeSelector.?matchExpressions.orValue([]).all(scope,
        scope.operator in ['In', 'NotIn'] ?
        (variables.priorityClass != '' && variables.priorityClass in scope.values) == (scope.operator == 'In') :
        variables.inScope[?scope.scopeName].orValue(false) == (scope.operator == 'Exists'))
  validations:
  - expression: variables.admitted || !variables.covered
    reason: Forbidden
    messageExpression: >-
      'PodGroup ' + variables.group + ' is not yet admitted to ResourceQuota ' + params.metadata.name +
      ': it waits for room, or does not exist. See: kubectl describe podgroups.scheduling.x-k8s.io ' + variables.group
