# Prometheus alerts for answers that went wrong under a status of 200.
# List this file under `rule_files`, or set the chart's `prometheusRule.enabled`. Fit the shares to your own traffic.
groups:
  - name: vlm-proxy
    rules:
      - alert: VlmProxyBadPages
        expr: >-
          sum by (model) (increase(vlm_proxy_pages_total{verdict=~"doubtful|failed"}[30m]))
          / (sum by (model) (increase(vlm_proxy_pages_total[30m])) >= 20) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the pages that {{ $labels.model }} read are doubtful or failed."
          description: The request log names the pages under `verdicts`. With --capture, open one with `vlm-proxy explain --id`.
      - alert: VlmProxyUnfinishedAnswers
        expr: >-
          sum by (model) (increase(vlm_proxy_endings_total{ending=~"cut|broken"}[30m]))
          / (sum by (model) (increase(vlm_proxy_endings_total[30m])) >= 20) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the answers of {{ $labels.model }} were cut or broke off."
          description: In the request log, `cut` marks a loop. Otherwise max_tokens is too low, or the model does not stop.
      - alert: VlmProxyManyRetries
        expr: >-
          sum by (model) (increase(vlm_proxy_retries_total{cause!="squeezed"}[30m]))
          / (sum by (model) (increase(vlm_proxy_engine_calls_total[30m])) >= 20) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the calls to {{ $labels.model }} had to be made again."
          description: The request log gives the cause and the replica under `retries`.
