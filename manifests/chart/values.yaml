# doc/install.md explains these. values.schema.json refuses an unknown key of the
# chart's own, but does not look inside what is passed on, such as pluginArgs.

image:
  # The name that "make image" gives. Set it to where you pushed the image.
  repository: localhost/muster-scheduler
  # The chart's appVersion if empty.
  tag: ""
  # "sha256:..." takes the place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# What pods put in spec.schedulerName.
schedulerName: muster
# More names to answer to, such as volcano or scheduler-plugins-scheduler.
# Stop the scheduler that had the name first.
extraSchedulerNames: []

# Arguments by plugin name, for every profile. For example:
#   GPUPreemption: {dryRun: true}
pluginArgs: {}
# A profile's "plugins" field, for every profile: enabled, disabled and weights.
plugins: {}
# Other top-level fields of the KubeSchedulerConfiguration, such as parallelism.
config: {}
# More flags, such as --feature-gates=GenericWorkload=true.
extraArgs: []
logLevel: 2

# Creates the PodGroup CRD of scheduler-plugins where it is missing. "helm template"
# cannot tell, so turn this off there if the cluster has that project's own.
podGroupCRD:
  create: true

# The ValidatingAdmissionPolicies of manifests/admission.yaml.
admissionPolicies:
  enabled: true

# Sends new pods that name no scheduler to muster, with a MutatingAdmissionPolicy.
# A namespace is chosen if it is listed or if the selector matches it.
routing:
  namespaces: []
  namespaceSelector: {}

volcano:
  # Creates Volcano's root and default Queues where they are missing, as its
  # scheduler would have. Needs Volcano's CRDs.
  createQueues: false
  # Lets muster patch every pod, to remove the scheduling gate that Volcano's
  # SchedulingGatesQueueAdmission feature adds.
  removeQueueGate: false

# See doc/metrics.md.
monitoring:
  # A ServiceMonitor and a PrometheusRule. Both need the Prometheus Operator's CRDs.
  serviceMonitor: false
  alerts: false
  # A ConfigMap that Grafana's dashboard sidecar picks up.
  dashboard: false
  # Labels for those three, such as the release that your Prometheus selects.
  labels: {}

# One leads, and the others keep warm caches.
replicas: 2
podDisruptionBudget:
  enabled: true
# If empty, the chart makes a class of the highest value that users may have.
priorityClassName: ""
resources:
  requests: {cpu: 500m, memory: 512Mi}
nodeSelector: {}
tolerations: []
affinity: {}
podLabels: {}
podAnnotations: {}
env: []
# For files such as Prometheus's token.
extraVolumes: []
extraVolumeMounts: []
