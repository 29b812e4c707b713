{{/* The name of every object: the release's, with the chart's added unless it is there already. */}}
{{- define "vlm-proxy.name" -}}
{{- $suffix := ternary "" "-vlm-proxy" (contains "vlm-proxy" .Release.Name) -}}
{{- print .Release.Name $suffix -}}
{{- end }}

{{- define "vlm-proxy.selector" -}}
app.kubernetes.io/name: vlm-proxy
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end }}

{{- define "vlm-proxy.metadata" -}}
name: {{ include "vlm-proxy.name" . }}
namespace: {{ quote .Release.Namespace }}
labels:
  {{- include "vlm-proxy.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ quote .Chart.AppVersion }}
{{- end }}

{{/* The data of the chart's own Secret. Empty if no key is set. */}}
{{- define "vlm-proxy.keys" -}}
{{- $given := dict "VLM_PROXY_API_KEY" (join "," .apiKeys) "VLM_PROXY_UPSTREAM_API_KEY" .upstreamApiKey "HF_TOKEN" .hfToken -}}
{{- range $variable, $key := $given }}
{{- if $key }}
{{ $variable }}: {{ toString $key | b64enc | quote }}
{{- end }}
{{- end }}
{{- end }}
