{{- /* The roles for people keep their names, so that a binding works however muster was installed. */}}
{{- range .Files.Get "files/rbac.yaml" | splitList "\n---\n" }}
{{- $object := fromYaml . }}
{{- if and (eq $object.kind "ClusterRole") (ne $object.metadata.name "muster-scheduler") (not (include "muster.installedElsewhere" (list $ $object))) }}
---
{{ . }}
{{- end }}
{{- end }}
