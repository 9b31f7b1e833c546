# One campaign in four shards, as a Kubernetes indexed Job. See docs/how-to/campaigns.md.
#
# The image is yours: it needs lostreply, your agent and your scenarios. When the Job is done, run
# `lostreply report /runs` in any pod that mounts the volume.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: lostreply-runs
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests:
      storage: 10Gi
---
apiVersion: batch/v1
kind: Job
metadata:
  name: lostreply-campaign
spec:
  completionMode: Indexed
  completions: 4 # The N of --shard, below.
  parallelism: 4
  backoffLimitPerIndex: 3
  # A replacement pod must not start while the old one still holds its shard.
  podReplacementPolicy: Failed
  podFailurePolicy:
    rules:
      - action: Ignore # An evicted pod is replaced, and resumes.
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
      - action: FailIndex # A verdict or bad input: another pod would only say the same.
        onExitCodes: {containerName: campaign, operator: In, values: [1, 2, 3]}
  template:
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: campaign
          image: registry.example/my-agent:1.0
          # Kubernetes counts from 0 and --shard from 1. It turns `$$` into `$`.
          command: [sh, -c, 'exec "$$@" --shard "$$((JOB_COMPLETION_INDEX + 1))/4"', sh]
          args:
            - lostreply
            - run
            - booking
            - --agent=python /app/agent.py
            - --trials=200
            - --jobs=4
            - --max-seconds=10m
            - --out=/runs
            - --resume
          envFrom:
            - secretRef: {name: agent-keys, optional: true}
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: runs, mountPath: /runs}
      volumes:
        - name: runs
          persistentVolumeClaim: {claimName: lostreply-runs}
