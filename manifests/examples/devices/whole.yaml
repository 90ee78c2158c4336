# A gang whose two workers each claim two whole GPUs.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: two-gpus
spec:
  spec:
    devices:
      requests:
      - name: gpu
        exactly:
          deviceClassName: gpu.example.com
          count: 2
          selectors:
          - cel: {expression: "device.capacity['gpu.example.com'].memory.compareTo(quantity('80Gi')) >= 0"}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: whole
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  template:
    metadata:
      labels:
        muster.dev/min-member: "2"
    spec:
      restartPolicy: Never
      resourceClaims:
      - name: gpu
        resourceClaimTemplateName: two-gpus
      containers:
      - name: main
        image: busybox:1.37
        command: [sleep, "60"]
        resources:
          claims: [{name: gpu}]
