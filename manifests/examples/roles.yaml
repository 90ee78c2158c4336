# One gang of two Jobs, for disaggregated serving. It starts when 1 prefill pod and 2 decode pods fit at once.
# The second prefill pod is a spare member. If the gang lacks a member for 10 minutes, it gives its GPUs back.
apiVersion: batch/v1
kind: Job
metadata:
  name: chat-prefill
spec:
  completions: 2
  parallelism: 2
  template:
    metadata:
      labels:
        scheduling.x-k8s.io/pod-group: chat
        muster.dev/min-member: "3"
        muster.dev/role: prefill
        muster.dev/role-min-member: "1"
      annotations:
        muster.dev/restart-after: 10m
    spec:
      restartPolicy: Never
      containers:
      - name: prefill
        image: busybox:1.37
        command: [sleep, "60"]
        resources:
          limits: {nvidia.com/gpu: 4}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: chat-decode
spec:
  completions: 2
  parallelism: 2
  template:
    metadata:
      labels:
        scheduling.x-k8s.io/pod-group: chat
        muster.dev/min-member: "3"
        muster.dev/role: decode
        muster.dev/role-min-member: "2"
      annotations:
        muster.dev/restart-after: 10m
    spec:
      restartPolicy: Never
      containers:
      - name: decode
        image: busybox:1.37
        command: [sleep, "60"]
        resources:
          limits: {nvidia.com/gpu: 8}
