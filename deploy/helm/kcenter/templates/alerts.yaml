{{- if .Values.alerts.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "kcenter.metadata" . }}
  {{- with .Values.alerts.labels }}{{ include "kcenter.textMap" . | nindent 4 }}{{ end }}
spec: {{- .Files.Get "alerts.yml" | nindent 2 }}
{{- end }}
