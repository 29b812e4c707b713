{{- if not (or .Values.config.upstream .Values.config.models) }}
{{- fail "Set config.upstream to the engine's URL, or list config.models." }}
{{- end }}
{{- range $key, $remedy := dict "host" "service.type" "port" "service.port" "shutdown_delay" "shutdown.delay" "shutdown_grace" "shutdown.grace" "capture" "capture.enabled" "capture_mib" "capture.sizeMib" "capture_hours" "capture.hours" }}
{{- if hasKey $.Values.config $key }}
{{- fail (printf "config.%s would have no effect: set %s." $key $remedy) }}
{{- end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "vlm-proxy.metadata" . | nindent 2 }}
data:
  config.yaml: |
    {{- toYaml .Values.config | nindent 4 }}
  {{- range $name, $content := .Values.files }}
  {{ quote $name }}: {{ toJson $content }}
  {{- end }}
