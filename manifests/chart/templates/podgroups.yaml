{{- $crd := .Files.Get "files/podgroups.yaml" | fromYaml }}
{{- /* With --reuse-values, an earlier release has no podGroupCRD. */}}
{{- if and (dig "create" true (.Values.podGroupCRD | default dict)) (not (lookup $crd.apiVersion $crd.kind "" $crd.metadata.name)) }}
{{- $_ := set $crd.metadata "annotations" (include "muster.createOnly" . | fromYaml) }}
{{ toYaml $crd }}
{{- end }}
