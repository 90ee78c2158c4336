# Ranks 0 and 1 share a rack, and so do 2 and 3, and 4 and 5. The first four must start together.
# The last two start, and are evicted, as one. The job spans as few blocks and racks as it can.
apiVersion: batch/v1
kind: Job
metadata:
  name: megatron
spec:
  completionMode: Indexed
  completions: 6
  parallelism: 6
  template:
    metadata:
      labels:
        muster.dev/min-member: "4"
      annotations:
        muster.dev/segment-size: "2"
        muster.dev/segment-topology: example.com/rack
        muster.dev/preferred-topology: example.com/block, example.com/rack
    spec:
      restartPolicy: Never
      containers:
      - name: worker
        image: busybox:1.37
        command: [sleep, "60"]
        resources:
          limits: {nvidia.com/gpu: 8}
