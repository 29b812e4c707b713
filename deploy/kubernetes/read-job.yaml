# Reads an archive with `vlm-proxy read` in several pods, for Kubernetes 1.31 or later.
# Set the image, the proxy's URL and the two claims. Every pod writes to `text`, so that one must be ReadWriteMany.
apiVersion: batch/v1
kind: Job
metadata:
  name: vlm-read
spec:
  completionMode: Indexed
  completions: 4 # This must equal the number after the slash in --shard.
  parallelism: 4
  # A new pod reads only the pages that are left or have failed. A shard that gives up does not stop the others.
  backoffLimitPerIndex: 3
  podFailurePolicy:
    rules:
      - action: Ignore # A pod that is evicted uses up none of those tries.
        onPodConditions: [{type: DisruptionTarget}]
  template:
    metadata:
      labels: {app.kubernetes.io/name: vlm-read}
    spec:
      restartPolicy: Never
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: read
          image: registry.example/vlm-proxy:0.2.0 # your own build of the Dockerfile
          args: [read, /archive, --out, /text, --url, "http://vlm:8080", --shard, "$(SHARD)/4"]
          env:
            - name: SHARD
              valueFrom:
                fieldRef: {fieldPath: "metadata.annotations['batch.kubernetes.io/job-completion-index']"}
            - name: VLM_PROXY_API_KEY
              valueFrom:
                secretKeyRef: {name: vlm, key: VLM_PROXY_API_KEY, optional: true}
          resources:
            requests: {cpu: 250m, memory: 512Mi}
            limits: {memory: 3Gi}
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: archive, mountPath: /archive, readOnly: true}
            - {name: text, mountPath: /text}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: archive
          persistentVolumeClaim: {claimName: archive, readOnly: true}
        - name: text
          persistentVolumeClaim: {claimName: text}
        - name: tmp
          emptyDir: {}
