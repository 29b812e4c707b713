# vLLM and the proxy in one pod, for Kubernetes 1.29 or later. Set the proxy's image, the model and its context length.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: vlm
spec:
  replicas: 1
  progressDeadlineSeconds: 2400
  strategy:
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1} # a surge would wait for a spare GPU
  selector:
    matchLabels: {app.kubernetes.io/name: vlm}
  template:
    metadata:
      labels: {app.kubernetes.io/name: vlm}
    spec:
      # A Service named vllm or vlm-proxy would otherwise set variables that these two read as their settings.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 335 # the proxy's delay and grace, then 30 s for the engine
      securityContext:
        seccompProfile: {type: RuntimeDefault}

      # Kubernetes stops an init container with `restartPolicy: Always` only after the others have exited.
      # That keeps the engine generating for as long as the proxy drains, and no longer.
      initContainers:
        - name: engine
          restartPolicy: Always
          image: vllm/vllm-openai:v0.35.0
          command: [vllm, serve]
          # On loopback, so that nothing reaches it but through the proxy.
          args: [Qwen/Qwen2.5-VL-3B-Instruct, --max-model-len, "16384", --host, 127.0.0.1, --port, "8000"]
          env:
            - {name: HF_HUB_CACHE, value: /models}
            - name: HF_TOKEN
              valueFrom:
                secretKeyRef: {name: vlm, key: HF_TOKEN, optional: true}
            - {name: DO_NOT_TRACK, value: "1"}
            - {name: HF_HUB_DISABLE_TELEMETRY, value: "1"}
            - {name: VLLM_NO_USAGE_STATS, value: "1"}
          # The kubelet's own HTTP probes cannot reach the pod's loopback.
          startupProbe:
            exec:
              command: [python3, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health')"]
            timeoutSeconds: 10
            failureThreshold: 180 # half an hour to download and load
          livenessProbe:
            exec:
              command: [python3, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/health')"]
            timeoutSeconds: 10
            failureThreshold: 6
          resources:
            requests: {cpu: "2", memory: 16Gi}
            limits: {nvidia.com/gpu: 1}
          securityContext:
            allowPrivilegeEscalation: false
          volumeMounts:
            - {name: models, mountPath: /models}
            - {name: shared-memory, mountPath: /dev/shm}

      containers:
        - name: proxy
          image: registry.example/vlm-proxy:0.2.0 # your own build of the Dockerfile
          args: [serve, --upstream, "http://127.0.0.1:8000"]
          env:
            - name: VLM_PROXY_API_KEY
              valueFrom:
                secretKeyRef: {name: vlm, key: VLM_PROXY_API_KEY, optional: true}
            - {name: VLM_PROXY_SHUTDOWN_DELAY, value: "5"}
            - {name: VLM_PROXY_SHUTDOWN_GRACE, value: "300"}
            - {name: HF_HUB_CACHE, value: /models}
            - {name: HF_HUB_OFFLINE, value: "1"}
          ports:
            - {name: http, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 1Gi}
            limits: {memory: 4Gi}
          securityContext:
            runAsNonRoot: true
            runAsUser: 10001
            runAsGroup: 10001
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
            - {name: tmp, mountPath: /tmp}

      volumes:
        - name: models
          emptyDir: {} # a persistentVolumeClaim spares each new pod the download
        - name: shared-memory
          emptyDir: {medium: Memory, sizeLimit: 8Gi}
        - name: tmp
          emptyDir: {sizeLimit: 5Gi} # for the requests that are spooled while the engine works
---
apiVersion: v1
kind: Service
metadata:
  name: vlm
spec:
  selector: {app.kubernetes.io/name: vlm}
  ports:
    - {name: http, port: 8080, targetPort: http}
