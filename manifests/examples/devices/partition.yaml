# Two servers each get a partition, as with MIG. Both halves come from one GPU.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: half-gpu
spec:
  spec:
    devices:
      requests:
      - name: gpu
        exactly:
          deviceClassName: gpu.example.com
          selectors:
          - cel: {expression: "device.attributes['gpu.example.com'].?profile.orValue('') == 'half'"}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: partition
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  template:
    spec:
      restartPolicy: Never
      resourceClaims:
      - name: gpu
        resourceClaimTemplateName: half-gpu
      containers:
      - name: main
        image: busybox:1.37
        command: [sleep, "60"]
        resources:
          claims: [{name: gpu}]
