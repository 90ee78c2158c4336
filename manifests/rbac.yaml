# What muster needs beyond kube-scheduler's own rights. It starts without any of
# these, and logs which feature is off.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-scheduler
  labels:
    app.kubernetes.io/name: muster
rules:
# A gang's minimum, queue and topology.
- apiGroups: [scheduling.x-k8s.io]
  resources: [podgroups]
  verbs: [list, watch]
# A gang's phase and counts.
- apiGroups: [scheduling.x-k8s.io]
  resources: [podgroups/status]
  verbs: [patch]
# Guarantees and limits.
- apiGroups: [muster.dev]
  resources: [queues]
  verbs: [list, watch]
# What a queue uses, and its conditions.
- apiGroups: [muster.dev]
  resources: [queues/status]
  verbs: [patch]
# ElasticQuotas and Volcano's Queues are queues too, and Volcano's PodGroups are gangs.
- apiGroups: [scheduling.x-k8s.io]
  resources: [elasticquotas]
  verbs: [list, watch]
- apiGroups: [scheduling.volcano.sh]
  resources: [podgroups, queues]
  verbs: [list, watch]
# The domains that Volcano's networkTopology refers to.
- apiGroups: [topology.volcano.sh]
  resources: [hypernodes]
  verbs: [list, watch]
# What ElasticQuotas and Volcano's Queues use.
- apiGroups: [scheduling.x-k8s.io]
  resources: [elasticquotas/status]
  verbs: [patch]
- apiGroups: [scheduling.volcano.sh]
  resources: [queues/status]
  verbs: [patch]
# The phase that Volcano's operators wait for. Its CRD has no status subresource, though a later one may.
- apiGroups: [scheduling.volcano.sh]
  resources: [podgroups, podgroups/status]
  verbs: [patch]
# The priority that a group names. Drop this rule if Coscheduling's groupPriorityClasses stays empty.
- apiGroups: [scheduling.k8s.io]
  resources: [priorityclasses]
  verbs: [list, watch]
# Whether a Job may be requeued when its pods are evicted.
- apiGroups: [batch]
  resources: [jobs]
  verbs: [list, watch]
# Whether a JobSet restarts when its Job fails, or would fail with it.
- apiGroups: [jobset.x-k8s.io]
  resources: [jobsets]
  verbs: [get]
# The room that a namespace has for another gang.
- apiGroups: [""]
  resources: [resourcequotas]
  verbs: [list, watch]
# The annotation that lists admitted gangs. This subresource cannot change a quota's spec.
- apiGroups: [""]
  resources: [resourcequotas/status]
  verbs: [patch]
# Load readings from metrics-server.
- apiGroups: [metrics.k8s.io]
  resources: [nodes]
  verbs: [list]
# The overload taint. Drop this rule if LoadAware's taint.enabled stays false.
- apiGroups: [""]
  resources: [nodes]
  verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: muster-scheduler
  labels:
    app.kubernetes.io/name: muster
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: muster-scheduler
subjects:
- apiGroup: rbac.authorization.k8s.io
  kind: User
  name: system:kube-scheduler
---
# What kubectl muster reads beyond a tenant's own namespace. Bind it with a
# ClusterRoleBinding. It shows no pod, Job, group, claim or event.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: muster-viewer
  labels:
    app.kubernetes.io/name: muster
rules:
- apiGroups: [muster.dev, scheduling.volcano.sh]
  resources: [queues]
  verbs: [get, list, watch]
- apiGroups: [scheduling.x-k8s.io]
  resources: [elasticquotas]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [nodes]
  verbs: [get, list, watch]
# A namespace's labels choose its queue, and say which queues admit it.
- apiGroups: [""]
  resources: [namespaces]
  verbs: [get]
# The nodes' devices, domains and load.
- apiGroups: [resource.k8s.io]
  resources: [deviceclasses, resourceslices]
  verbs: [get, list, watch]
- apiGroups: [topology.volcano.sh]
  resources: [hypernodes]
  verbs: [get, list, watch]
- apiGroups: [metrics.k8s.io]
  resources: [nodes]
  verbs: [list]
