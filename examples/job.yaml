# A job to try `check` on: kueue-exporter check examples/job.yaml -f examples/plan/cluster.yaml
apiVersion: batch/v1
kind: Job
metadata:
  name: sweep
  namespace: research
  labels: {kueue.x-k8s.io/queue-name: main}
spec:
  parallelism: 3
  completions: 3
  template:
    spec:
      restartPolicy: Never
      containers:
      - name: main
        image: registry.example.com/sweep:1
        resources:
          limits: {nvidia.com/gpu: 4}
