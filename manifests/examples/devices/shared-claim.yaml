# A gang shares one claim for its rack's fabric, so both workers go to that rack.
# They ask for GPUs as an extended resource, which the DeviceClass provides.
apiVersion: resource.k8s.io/v1
kind: ResourceClaim
metadata:
  name: fabric
spec:
  devices:
    requests:
    - name: fabric
      exactly: {deviceClassName: fabric.example.com}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: joined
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
      - name: fabric
        resourceClaimName: fabric
      containers:
      - name: main
        image: busybox:1.37
        command: [sleep, "60"]
        resources:
          claims: [{name: fabric}]
          limits: {nvidia.com/gpu: 2}
