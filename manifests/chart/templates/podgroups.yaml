{{- $crd := .Files.Get "files/podgroups.yaml" | fromYaml }}
{{- /* With --reuse-values, an earlier release has no podGroupCRD. */}}
{{- if and (dig "create" true (.Values.podGroupCRD | default dict)) (not (lookup $crd.apiVersion $crd.kind "" $crd.metadata.name)) }}
{{- /* A hook is no part of the release, so no upgrade, rollback or uninstall touches it, whoever owns it by then. */}}
{{- $notes := dict "helm.sh/hook" "pre-install,pre-upgrade" }}
{{- /* Tools that apply the output of "helm template" delete a hook before each run, and every PodGroup would go with it. */}}
{{- if not (lookup "v1" "Namespace" "" "kube-system") }}
  {{- $notes = dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" }}
{{- end }}
{{- $_ := set $crd.metadata "annotations" $notes }}
{{ toYaml $crd }}
{{- end }}
