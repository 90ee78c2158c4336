# A lab whose users take turns, with at most 8 GPUs each.
apiVersion: muster.dev/v1alpha1
kind: Queue
metadata:
  name: lab
spec:
  perUser:
    label: example.com/user
    limit: {nvidia.com/gpu: 8}
  # Before other work of its priority.
  first: [lab/deadline]
  namespaceSelector:
    matchLabels: {kubernetes.io/metadata.name: lab}
---
apiVersion: v1
kind: Namespace
metadata:
  name: lab
  labels:
    muster.dev/queue: lab
---
apiVersion: batch/v1
kind: Job
metadata:
  name: deadline
  namespace: lab
spec:
  completions: 2
  parallelism: 2
  template:
    metadata:
      labels:
        example.com/user: user-1
    spec:
      restartPolicy: Never
      containers:
      - name: worker
        image: busybox:1.37
        command: [sleep, "60"]
        resources:
          limits: {nvidia.com/gpu: 4}
---
# Makes the label trustworthy: whoever writes a pod, or a template of one, must name themselves.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: own-user-label
spec:
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: lab}
    resourceRules:
    - apiGroups: ["", apps, batch]
      apiVersions: [v1]
      operations: [CREATE, UPDATE]
      resources: [pods, replicationcontrollers, deployments, replicasets, statefulsets, daemonsets, jobs, cronjobs]
  matchConditions:
  # Controllers copy the label from a template. Add an operator's account here only with a rule for its kind.
  - name: not-an-administrator-or-controller
    expression: >-
      request.userInfo.username != 'system:kube-controller-manager' &&
      !request.userInfo.groups.exists(g, g in ['system:masters', 'kubeadm:cluster-admins', 'system:serviceaccounts:kube-system'])
  variables:
  - name: labels
    expression: >-
      [object, oldObject].filter(o, o != null).map(o,
      (o.kind == 'Pod' ? o : o.kind == 'CronJob' ? o.spec.jobTemplate.spec.template : o.spec.template)
      .?metadata.?labels[?'example.com/user'].orValue(''))
  # A label's value can have neither @ nor a colon.
  - name: own
    expression: request.userInfo.username.replace('@', '_').replace(':', '_')
  validations:
  # An edit may leave another user's name only if it leaves the spec alone too.
  - expression: >-
      variables.labels[0] == variables.own ||
      oldObject != null && variables.labels[0] == variables.labels[1] && object.spec == oldObject.spec
    reason: Forbidden
    messageExpression: "'pods must have the label example.com/user=' + variables.own"
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: own-user-label
spec:
  policyName: own-user-label
  validationActions: [Deny]
