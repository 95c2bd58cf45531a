{{- if .Values.dashboards.enabled }}
apiVersion: v1
kind: ConfigMap
{{ include "kcenter.metadata" . }}
  {{- with .Values.dashboards.labels }}{{ include "kcenter.textMap" . | nindent 4 }}{{ end }}
data:
  {{- range $path, $_ := .Files.Glob "dashboards/*.json" }}
  kcenter-{{ base $path }}: | {{- $.Files.Get $path | trim | nindent 4 }}
  {{- end }}
{{- end }}
