{{/* The name of the account, the lease and most objects. It leaves room for suffixes. */}}
{{- define "muster.fullname" -}}
{{- contains "muster" .Release.Name | ternary .Release.Name (printf "%s-muster" .Release.Name) | trunc 45 | trimSuffix "-" -}}
{{- end }}

{{- define "muster.selectorLabels" -}}
app.kubernetes.io/name: muster
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "muster.labels" -}}
{{ include "muster.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* The metadata of a namespaced object that has the full name. */}}
{{- define "muster.metadata" -}}
name: {{ include "muster.fullname" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "muster.labels" . | nindent 2 }}
{{- end }}

{{- define "muster.subjects" -}}
- kind: ServiceAccount
  name: {{ include "muster.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
{{- end }}

{{/* Managed clusters report a minor version such as "34+". */}}
{{- define "muster.kubeMinor" -}}
{{ regexFind "[0-9]+" .Capabilities.KubeVersion.Minor }}
{{- end }}

{{/*
Given the root and a cluster-scoped object, this is not empty if the cluster has the object from
elsewhere, such as the plain manifests. Helm would refuse to install over it.
*/}}
{{- define "muster.installedElsewhere" -}}
{{- $release := (first .).Release }}
{{- $object := last . }}
{{- with lookup $object.apiVersion $object.kind "" $object.metadata.name }}
  {{- $notes := .metadata.annotations | default dict }}
  {{- if or (ne (get $notes "meta.helm.sh/release-name") $release.Name) (ne (get $notes "meta.helm.sh/release-namespace") $release.Namespace) }}true{{ end }}
{{- end }}
{{- end }}

{{/*
The annotations of an object that is created where it is missing, and then left alone. A hook is no part
of the release, so no upgrade, rollback or uninstall touches it, whoever owns it by then. Tools that apply
the output of "helm template" delete a hook before each run, so for them it is an object to keep.
*/}}
{{- define "muster.createOnly" -}}
{{- if lookup "v1" "Namespace" "" "kube-system" -}}
helm.sh/hook: pre-install,pre-upgrade
{{- else -}}
helm.sh/resource-policy: keep
argocd.argoproj.io/sync-options: Prune=false,Delete=false
{{- end }}
{{- end }}

{{- define "muster.image" -}}
{{- with .Values.image -}}
{{ .repository }}{{ if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}

{{/* The KubeSchedulerConfiguration. */}}
{{- define "muster.config" -}}
{{- $pluginConfig := list }}
{{- range $name, $args := .Values.pluginArgs }}
  {{- $pluginConfig = append $pluginConfig (dict "name" $name "args" $args) }}
{{- end }}
{{- $profiles := list }}
{{- range prepend (.Values.extraSchedulerNames | default list) .Values.schedulerName | uniq }}
  {{- if eq . "default-scheduler" }}
    {{- fail "schedulerName and extraSchedulerNames cannot have default-scheduler: the cluster's own scheduler would place the same pods. Use routing.namespaces, or replace that scheduler as doc/install.md shows." }}
  {{- end }}
  {{- $profiles = append $profiles (dict "schedulerName" . "plugins" ($.Values.plugins | default dict) "pluginConfig" $pluginConfig) }}
{{- end }}
{{- $lease := dict "leaderElect" true "resourceName" (include "muster.fullname" .) "resourceNamespace" .Release.Namespace }}
{{- $own := dict "apiVersion" "kubescheduler.config.k8s.io/v1" "kind" "KubeSchedulerConfiguration" "leaderElection" $lease "profiles" $profiles }}
{{- mergeOverwrite (deepCopy (.Values.config | default dict)) $own | toYaml }}
{{- end }}
