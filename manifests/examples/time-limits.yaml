# Work that says how long it runs. `kubectl muster why` then tells waiting jobs when they
# will start, and the short Job may use nodes that are being drained for a big one.
apiVersion: muster.dev/v1alpha1
kind: Queue
metadata:
  name: batch
spec:
  timeLimit: 2d   # for work that names no limit, and the most that any gets
---
apiVersion: batch/v1
kind: Job
metadata:
  name: pretrain
spec:
  completionMode: Indexed
  completions: 2
  parallelism: 2
  template:
    metadata:
      labels:
        muster.dev/queue: batch
        muster.dev/min-member: "2"
      annotations:
        muster.dev/time-limit: "1-12:00:00"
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
  name: evaluate
spec:
  parallelism: 1
  template:
    metadata:
      labels:
        muster.dev/queue: batch
      annotations:
        muster.dev/time-limit: 20m   # past this, it is evicted only if its room is wanted
    spec:
      restartPolicy: Never
      containers:
      - name: worker
        image: busybox:1.37
        command: [sleep, "60"]
        resources:
          limits: {nvidia.com/gpu: 1}
