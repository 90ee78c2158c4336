# Disaggregated serving: each role with GPUs stays inside one rack, and the router may be anywhere.
apiVersion: scheduling.x-k8s.io/v1alpha1
kind: PodGroup
metadata:
  name: serve
spec:
  minMember: 6
---
apiVersion: batch/v1
kind: Job
metadata:
  name: prefill
spec:
  completionMode: Indexed
  completions: 3
  parallelism: 3
  template:
    metadata:
      labels:
        scheduling.x-k8s.io/pod-group: serve
        muster.dev/role: prefill
      annotations:
        muster.dev/role-topology: example.com/rack
    spec:
      restartPolicy: Never
      containers:
      - name: worker
        image: busybox:1.37
        command: [sleep, "60"]
        resources:
          limits: {nvidia.com/gpu: 4}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: decode
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  template:
    metadata:
      labels:
        scheduling.x-k8s.io/pod-group: serve
        muster.dev/role: decode
      annotations:
        muster.dev/role-topology: example.com/rack
    spec:
      restartPolicy: Never
      containers:
      - name: worker
        image: busybox:1.37
        command: [sleep, "60"]
        resources:
          limits: {nvidia.com/gpu: 8}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: router
spec:
  completionMode: Indexed
  completions: 1
  parallelism: 1
  template:
    metadata:
      labels:
        scheduling.x-k8s.io/pod-group: serve
    spec:
      restartPolicy: Never
      containers:
      - name: worker
        image: busybox:1.37
        command: [sleep, "60"]
        resources:
          requests: {cpu: 1}
