{{- $name := include "vlm-proxy.name" . }}
{{- $keys := include "vlm-proxy.keys" .Values.secret }}
{{- $repository := required "Set image.repository to your own build of the Dockerfile." .Values.image.repository }}
{{- /* The ConfigMap has no checksum here, since the proxy reloads it. Variables are read only at the start. */}}
{{- $annotations := deepCopy .Values.podAnnotations }}
{{- if $keys }}
{{- $annotations = set $annotations "checksum/keys" (sha256sum $keys) }}
{{- end }}
{{- $capture := .Values.capture }}
{{- $security := deepCopy .Values.podSecurityContext }}
{{- if and $capture.enabled $capture.existingClaim $security.runAsGroup }}
{{- /* A new claim belongs to root. The policy keeps later mounts from opening the captures to the group. */}}
{{- $security = merge $security (dict "fsGroup" $security.runAsGroup "fsGroupChangePolicy" "OnRootMismatch") }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "vlm-proxy.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels:
      {{- include "vlm-proxy.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "vlm-proxy.selector" . | nindent 8 }}
      annotations: {{ toJson $annotations }}
    spec:
      # A Service named vlm-proxy would otherwise put VLM_PROXY_* variables of its own into the pod.
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: {{ addf .Values.shutdown.delay .Values.shutdown.grace 10 | ceil }}
      securityContext: {{ toJson $security }}
      {{- range $field, $value := pick .Values "nodeSelector" "tolerations" "affinity" }}
      {{- if $value }}
      {{ $field }}: {{ toJson $value }}
      {{- end }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "vlm-proxy.selector" . | nindent 14 }}
      containers:
        - name: proxy
          image: "{{ $repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [serve, --config, /etc/vlm-proxy/config.yaml]
          env:
            - {name: VLM_PROXY_SHUTDOWN_DELAY, value: {{ quote .Values.shutdown.delay }}}
            - {name: VLM_PROXY_SHUTDOWN_GRACE, value: {{ quote .Values.shutdown.grace }}}
            {{- if $capture.enabled }}
            - {name: VLM_PROXY_CAPTURE, value: /var/lib/vlm-proxy/captures}
            - {name: VLM_PROXY_CAPTURE_MIB, value: {{ int $capture.sizeMib | quote }}}
            - {name: VLM_PROXY_CAPTURE_HOURS, value: {{ quote $capture.hours }}}
            {{- end }}
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          {{- if or $keys .Values.secret.existing }}
          envFrom:
            - secretRef: {name: {{ .Values.secret.existing | default $name | quote }}}
          {{- end }}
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
          resources: {{ toJson .Values.resources }}
          securityContext: {{ toJson .Values.securityContext }}
          volumeMounts:
            # The whole folder: a file mounted by subPath is never updated.
            - {name: config, mountPath: /etc/vlm-proxy, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- if $capture.enabled }}
            - {name: captures, mountPath: /var/lib/vlm-proxy}
            {{- end }}
            {{- range .Values.volumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        - name: config
          configMap: {name: {{ $name }}}
        - name: tmp
          emptyDir: {sizeLimit: {{ .Values.tmpSize }}}
        {{- if $capture.enabled }}
        - name: captures
          {{- if $capture.existingClaim }}
          persistentVolumeClaim: {claimName: {{ quote $capture.existingClaim }}}
          {{- else }}
          # A pod that exceeds this is evicted, and workers that write at once can briefly exceed their own limit.
          emptyDir: {sizeLimit: {{ mul 2 $capture.sizeMib }}Mi}
          {{- end }}
        {{- end }}
        {{- range .Values.volumes }}
        - {{ toJson . }}
        {{- end }}
