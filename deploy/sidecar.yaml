# An agent in staging, with lostreply between it and its tool server. See docs/how-to/sidecar.md.
#
# The agent's image and the tool server are yours. Push the image that the Dockerfile builds, then:
#
#     kubectl create secret generic lostreply --from-literal=token="$(openssl rand -hex 32)"
#     kubectl apply -f deploy/sidecar.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: lostreply-scenarios
data:
  staging.yaml: |
    version: 1
    id: staging
    task: Whatever the agent is asked to do.
    backend:
      url: ${TOOLS_URL}
---
# Headless: it gives each pod a name, agent-0.agent-pods and so on, and balances nothing.
apiVersion: v1
kind: Service
metadata:
  name: agent-pods
spec:
  clusterIP: None
  selector: {app: agent}
  ports:
    - {name: control, port: 8001}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: agent
spec:
  serviceName: agent-pods
  replicas: 2
  selector:
    matchLabels: {app: agent}
  template:
    metadata:
      labels: {app: agent}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8001"
    spec:
      automountServiceAccountToken: false
      # The agent's time to stop, and then the sidecar's 20 s to drain.
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # With restartPolicy it is a sidecar (Kubernetes 1.29): up before the agent, down after it.
        - name: lostreply
          image: registry.example/lostreply:latest
          restartPolicy: Always
          args: [serve, /scenarios, --log-format=json, --max-disk=4GiB]
          env:
            - name: POD
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
            - {name: TOOLS_URL, value: "http://tools:8080/mcp"}
            # Only this pod's agent can reach the tools through it.
            - {name: LOSTREPLY_HTTP, value: "127.0.0.1:8000"}
            - {name: LOSTREPLY_CONTROL, value: "0.0.0.0:8001"}
            - name: LOSTREPLY_ALLOW_HOST
              value: $(POD).agent-pods,$(POD).agent-pods.$(NAMESPACE).svc.cluster.local
            - name: LOSTREPLY_TOKEN
              valueFrom: {secretKeyRef: {name: lostreply, key: token}}
          ports:
            - {name: control, containerPort: 8001}
          startupProbe:
            httpGet: {path: /readyz, port: control}
            periodSeconds: 1
            failureThreshold: 120
          readinessProbe:
            httpGet: {path: /readyz, port: control}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: control}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: runs, mountPath: /runs}
            - {name: scenarios, mountPath: /scenarios, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      containers:
        # It gets no token and no volume of the sidecar's, so it cannot see what it is graded on.
        - name: agent
          image: registry.example/my-agent:1.0
          env:
            - {name: MCP_URL, value: "http://127.0.0.1:8000/mcp"}
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
      volumes:
        - name: scenarios
          configMap: {name: lostreply-scenarios}
        - name: tmp
          emptyDir: {}
  volumeClaimTemplates:
    - metadata:
        name: runs
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests:
            storage: 5Gi
