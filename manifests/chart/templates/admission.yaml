{{- if .Values.admissionPolicies.enabled }}
{{- range .Files.Get "files/admission.yaml" | splitList "\n---\n" }}
{{- if not (include "muster.installedElsewhere" (list $ (fromYaml .))) }}
---
{{ . }}
{{- end }}
{{- end }}
{{- end }}
