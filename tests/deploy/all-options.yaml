# Values that turn on every part of the chart.
image: {repository: registry.example/vlm-proxy, tag: "1", pullSecrets: [registry]}
config:
  upstream: http://vllm:8000
  workers: 2
  context_length: 2048
  max_media_parts: 1000000 # Helm likes to write such a figure as 1e+06
  chat_template: /etc/vlm-proxy/house.jinja
files:
  house.jinja: |
    {# house style #}{% for m in messages %}<|im_start|>{{ m.role }}
    {% if m.content is string %}{{ m.content }}{% else %}{% for p in m.content %}
    {{- p.text if p.type == "text" else "<IMG_CONTEXT>" }}{% endfor %}{% endif %}<|im_end|>
    {% endfor %}<|im_start|>assistant
secret: {apiKeys: [other, sesame], upstreamApiKey: engine-key, hfToken: hub-key}
shutdown: {delay: 2.5, grace: 600}
service: {type: NodePort, port: 80, annotations: {example.com/team: vision}}
autoscaling: {enabled: true}
serviceMonitor: {enabled: true, labels: {release: prometheus}}
prometheusRule: {enabled: true, labels: {release: prometheus}}
capture: {enabled: true, sizeMib: 1000000, hours: 0.5, existingClaim: captures}
env: [{name: HF_HUB_OFFLINE, value: "1"}]
volumes: [{name: models, persistentVolumeClaim: {claimName: models}}]
volumeMounts: [{name: models, mountPath: /models, readOnly: true}]
podAnnotations: {example.com/team: vision}
nodeSelector: {kubernetes.io/os: linux}
tolerations: [{key: spot, operator: Exists}]
affinity:
  nodeAffinity:
    requiredDuringSchedulingIgnoredDuringExecution:
      nodeSelectorTerms: [{matchExpressions: [{key: pool, operator: Exists}]}]
