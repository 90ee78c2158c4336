# Four notebooks with 20Gi each share one GPU of 80Gi. A queue is charged 0.25 GPUs for each.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: quarter-gpu
spec:
  spec:
    devices:
      requests:
      - name: gpu
        exactly:
          deviceClassName: gpu.example.com
          capacity:
            requests: {memory: 20Gi}
          # A device that cannot be shared would be given whole.
          selectors:
          - cel: {expression: device.allowMultipleAllocations}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: notebook
spec:
  completionMode: Indexed
  completions: 4
  parallelism: 4
  template:
    spec:
      restartPolicy: Never
      resourceClaims:
      - name: gpu
        resourceClaimTemplateName: quarter-gpu
      containers:
      - name: main
        image: busybox:1.37
        command: [sleep, "60"]
        resources:
          claims: [{name: gpu}]
