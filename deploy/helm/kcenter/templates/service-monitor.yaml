{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "kcenter.metadata" . }}
  {{- with .Values.serviceMonitor.labels }}{{ include "kcenter.textMap" . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{- include "kcenter.selector" . | nindent 6 }}
  endpoints:
    - port: http
      interval: {{ include "kcenter.text" .Values.serviceMonitor.interval | quote }}
      authorization:
        credentials: {name: {{ include "kcenter.tokenSecret" . }}, key: read-token}
      relabelings:
        # The dashboards and alerts tell services apart by `job` alone.
        - targetLabel: job
          replacement: {{ .Release.Namespace }}/{{ include "kcenter.name" . }}
        - targetLabel: instance
          sourceLabels: [__meta_kubernetes_pod_name]
{{- end }}
