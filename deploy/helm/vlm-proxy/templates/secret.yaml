{{- with include "vlm-proxy.keys" .Values.secret }}
{{- if $.Values.secret.existing }}
{{- fail "Set secret.existing or the keys, not both." }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "vlm-proxy.metadata" $ | nindent 2 }}
data:
  {{- trim . | nindent 2 }}
{{- end }}
