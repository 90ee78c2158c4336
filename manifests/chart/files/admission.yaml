# Lets gangs into a ResourceQuota one at a time. muster lists on each quota the
# PodGroups that may create pods, and the controllers of the others retry.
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
      - {key: muster.dev/min-member, operator: DoesNotExist}
  matchConditions:
  - name: names-a-group
    expression: >-
      object.metadata.?labels[?'scheduling.x-k8s.io/pod-group'].orValue('') != '' ||
      object.metadata.?annotations[?'scheduling.k8s.io/group-name'].hasValue() ||
      object.metadata.?annotations[?'scheduling.volcano.sh/group-name'].hasValue()
  - name: muster-keeps-this-quota
    expression: params.metadata.?annotations[?'muster.dev/admitted-groups'].hasValue()
  variables:
  - name: group
    expression: object.metadata.?labels[?'scheduling.x-k8s.io/pod-group'].orValue('')
  # Volcano's operators wait for their group's phase, and a bare pod has nobody to retry it.
  - name: gated
    expression: >-
      variables.group != '' &&
      object.metadata.?ownerReferences.orValue([]).exists(owner, owner.?controller.orValue(false))
  # Items are "name=uid" or "name". A list that would be too long is "*" and then "!name" for each group that waits.
  - name: list
    expression: "',' + params.metadata.annotations['muster.dev/admitted-groups'] + ','"
  - name: admitted
    expression: >-
      variables.list.startsWith(',*,') ?
      !variables.list.contains(',!' + variables.group + ',') :
      variables.list.contains(',' + variables.group + '=') || variables.list.contains(',' + variables.group + ',')
  # Items are "group:resource", for what is kept for another group, and "group:", which lets in the group's other pods.
  - name: barred
    expression: "',' + params.metadata.annotations[?'muster.dev/barred-requests'].orValue('') + ','"
  - name: item
    expression: >-
      ',' + (variables.group != '' ? variables.group : 'volcano/' +
      object.metadata.annotations[?'scheduling.k8s.io/group-name'].or(
      object.metadata.annotations[?'scheduling.volcano.sh/group-name']).orValue('')) + ':'
  - name: asksForBarred
    expression: >-
      variables.barred.contains(variables.item) && (
      size(object.spec.?resourceClaims.orValue([])) > 0 && variables.barred.contains(variables.item + 'claims,') ||
      ([dyn(object.spec)] + dyn(object.spec.containers) + dyn(object.spec.?initContainers.orValue([]))).exists(part,
      part.?resources.?requests.orValue({}).exists(name,
      variables.barred.contains(variables.item + name + ',') && string(part.resources.requests[name]) != '0')))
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
  - expression: >-
      !variables.gated || variables.admitted || variables.barred.contains(variables.item + ',') || !variables.covered
    reason: Forbidden
    messageExpression: >-
      'PodGroup ' + variables.group + ' is not yet admitted to ResourceQuota ' + params.metadata.name +
      ': it waits for room, or does not exist. See: kubectl describe podgroups.scheduling.x-k8s.io ' + variables.group
  - expression: "!variables.asksForBarred || !variables.covered"
    reason: Forbidden
    messageExpression: >-
      'ResourceQuota ' + params.metadata.name + ' keeps what this pod asks for until another PodGroup has had its turn.' +
      ' Groups take turns while the minResources of any leaves out what the quota limits'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-quota-gate
  labels:
    app.kubernetes.io/name: muster
spec:
  policyName: muster-quota-gate
  validationActions: [Deny]
  # Every quota in the pod's namespace.
  paramRef:
    selector: {}
    parameterNotFoundAction: Allow
---
# Keeps a bound pod with the queue, the user and the end that it started with. muster writes these
# annotations through the pod's Binding, which is not an update of the pod.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: muster-charging
  labels:
    app.kubernetes.io/name: muster
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
    - apiGroups: [""]
      apiVersions: [v1]
      operations: [UPDATE]
      # Labels and annotations can also be changed through the status.
      resources: [pods, pods/status]
  validations:
  - expression: >-
      object.metadata.?annotations[?'muster.dev/charged-queue'] ==
      oldObject.metadata.?annotations[?'muster.dev/charged-queue']
    reason: Forbidden
    message: the annotation muster.dev/charged-queue is set by the scheduler and cannot be added, changed or removed
  - expression: >-
      object.metadata.?annotations[?'muster.dev/charged-user'] ==
      oldObject.metadata.?annotations[?'muster.dev/charged-user']
    reason: Forbidden
    message: the annotation muster.dev/charged-user is set by the scheduler and cannot be added, changed or removed
  - expression: >-
      object.metadata.?annotations[?'muster.dev/ends'] ==
      oldObject.metadata.?annotations[?'muster.dev/ends']
    reason: Forbidden
    message: the annotation muster.dev/ends is set by the scheduler and cannot be added, changed or removed
  - expression: >-
      object.metadata.?annotations[?'muster.dev/start-minimum'] ==
      oldObject.metadata.?annotations[?'muster.dev/start-minimum']
    reason: Forbidden
    message: the annotation muster.dev/start-minimum is set by the scheduler and cannot be added, changed or removed
  # An annotation copied from another pod has that pod's UID, and records nothing.
  - expression: >-
      oldObject.spec.?nodeName.orValue('') == '' ||
      oldObject.metadata.?labels[?'muster.dev/queue'].orValue('') == '' ||
      oldObject.metadata.?annotations[?'muster.dev/charged-queue'].orValue('').endsWith('/' + oldObject.metadata.uid) ||
      object.metadata.?labels[?'muster.dev/queue'] == oldObject.metadata.?labels[?'muster.dev/queue']
    reason: Forbidden
    message: the label muster.dev/queue says which queue this bound pod is charged to, and cannot be changed or removed
  - expression: >-
      oldObject.spec.?nodeName.orValue('') == '' ||
      oldObject.metadata.?annotations[?'muster.dev/ends'].orValue('').endsWith('/' + oldObject.metadata.uid) ||
      !oldObject.metadata.?annotations[?'muster.dev/time-limit'].or(oldObject.metadata.?labels[?'muster.dev/time-limit']).hasValue() ||
      object.metadata.?annotations[?'muster.dev/time-limit'].or(object.metadata.?labels[?'muster.dev/time-limit']) ==
      oldObject.metadata.?annotations[?'muster.dev/time-limit'].or(oldObject.metadata.?labels[?'muster.dev/time-limit'])
    reason: Forbidden
    message: muster.dev/time-limit says when this bound pod ends, and cannot be changed or removed
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: muster-charging
  labels:
    app.kubernetes.io/name: muster
spec:
  policyName: muster-charging
  validationActions: [Deny]
