# Four GPUs if some node has them free, and otherwise two. A queue is charged for those that the pod gets.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: four-or-two
spec:
  spec:
    devices:
      requests:
      - name: gpu
        firstAvailable:
        - {name: four, deviceClassName: gpu.example.com, count: 4}
        - {name: two, deviceClassName: gpu.example.com, count: 2}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: flexible
spec:
  completionMode: Indexed
  completions: 1
  parallelism: 1
  template:
    spec:
      restartPolicy: Never
      resourceClaims:
      - name: gpu
        resourceClaimTemplateName: four-or-two
      containers:
      - name: main
        image: busybox:1.37
        command: [sleep, "60"]
        resources:
          claims: [{name: gpu}]
