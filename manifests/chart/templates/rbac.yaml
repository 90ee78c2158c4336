{{- $name := include "muster.fullname" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "muster.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name }}:extras
  labels:
    {{- include "muster.labels" . | nindent 4 }}
rules:
{{- range .Files.Get "files/rbac.yaml" | splitList "\n---\n" }}
{{- $object := fromYaml . }}
{{- if and (eq $object.kind "ClusterRole") (eq $object.metadata.name "muster-scheduler") }}
{{ toYaml $object.rules }}
{{- end }}
{{- end }}
{{- if .Values.volcano.removeQueueGate }}
- apiGroups: [""]
  resources: [pods]
  verbs: [patch]
{{- end }}
{{- /* The cluster keeps its two roles right for its version and its feature gates. */}}
{{- range $suffix, $role := dict "extras" (printf "%s:extras" $name) "scheduler" "system:kube-scheduler" "volumes" "system:volume-scheduler" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}:{{ $suffix }}
  labels:
    {{- include "muster.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $role }}
subjects:
{{ include "muster.subjects" $ }}
{{- end }}
---
# system:kube-scheduler may create any lease, but renew only kube-scheduler's.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "muster.metadata" . | nindent 2 }}
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ $name }}]
  verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "muster.metadata" . | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $name }}
subjects:
{{ include "muster.subjects" . }}
---
# The certificates that callers of /metrics are checked against.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}:authentication-reader
  namespace: kube-system
  labels:
    {{- include "muster.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: extension-apiserver-authentication-reader
subjects:
{{ include "muster.subjects" . }}
