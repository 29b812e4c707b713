image:
  # Required. No image is published: build the Dockerfile and push it to your own registry.
  repository: ""
  tag: "" # default: the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: [] # names

# The proxy's configuration file. It needs `upstream` or `models`. A change is reloaded without a restart.
#   config:
#     upstream: http://vllm:8000
#     max_images: 8
config: {}

# More files for /etc/vlm-proxy, such as chat templates: name to content.
files: {}

# These reach the proxy as variables, so changing one replaces the pods.
secret:
  apiKeys: [] # what clients must send
  upstreamApiKey: ""
  hfToken: "" # for a gated model's config and tokenizer
  # Instead of the above, your own Secret. Each of its keys becomes a variable, such as VLM_PROXY_API_KEY.
  existing: ""

# In seconds. The pod's grace period follows from these.
shutdown:
  delay: 5 # keep accepting while the cluster takes the pod out of the Service
  grace: 300 # then let open requests finish

replicas: 2 # ignored with autoscaling

# For one worker with the default limits: see "Memory" in docs/deployment.md.
resources:
  requests: {cpu: 500m, memory: 1Gi}
  limits: {memory: 4Gi}

# /tmp holds spooled requests (max_spool_mib for each worker), the models' config and tokenizer files, and metrics.
tmpSize: 5Gi

# Keeps the requests that were changed, refused or doubted, with their replies. They hold users' text and images.
capture:
  enabled: false
  sizeMib: 1024
  hours: 72
  # Without a claim, each pod has its own captures, and they end with it. All pods can share a ReadWriteMany claim.
  existingClaim: ""

service:
  type: ClusterIP
  port: 8080
  annotations: {}

autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 8
  cpuPercent: 70 # of the request

disruptionBudget:
  enabled: true
  maxUnavailable: 1

# Needs the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {} # those that your Prometheus selects by

# The alerts in alerts.yaml. This needs the Prometheus Operator too.
prometheusRule:
  enabled: false
  labels: {}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  seccompProfile: {type: RuntimeDefault}

securityContext:
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}

# As in a pod's spec.
env: []
volumes: []
volumeMounts: []
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
