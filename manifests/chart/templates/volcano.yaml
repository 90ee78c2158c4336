{{- if .Values.volcano.createQueues }}
{{- $api := "scheduling.volcano.sh/v1beta1" }}
{{- if not (.Capabilities.APIVersions.Has $api) }}
  {{- fail (printf "volcano.createQueues needs Volcano's CRDs: the cluster does not serve %s. With helm template, pass --api-versions %s." $api $api) }}
{{- end }}
{{- range $order, $name := list "root" "default" }}
{{- if not (lookup $api "Queue" "" $name) }}
---
apiVersion: {{ $api }}
kind: Queue
metadata:
  name: {{ $name }}
  annotations:
    # Volcano's webhook needs it with or without muster, and needs root first.
    {{- include "muster.createOnly" $ | nindent 4 }}
    helm.sh/hook-weight: {{ quote $order }}
spec:
  weight: 1
  reclaimable: {{ ne $name "root" }}
{{- end }}
{{- end }}
{{- end }}
