{{/* It always contains "kcenter", which the alerts look for in a job's name. */}}
{{- define "kcenter.name" -}}
{{- if contains "kcenter" .Release.Name }}{{ .Release.Name }}{{ else }}{{ .Release.Name }}-kcenter{{ end }}
{{- end }}

{{- define "kcenter.selector" -}}
app.kubernetes.io/name: kcenter
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{/* It ends with the labels, so that more may follow. */}}
{{- define "kcenter.metadata" -}}
metadata:
  name: {{ include "kcenter.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "kcenter.selector" . | nindent 4 }}
    app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
    app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "kcenter.image" -}}
image: "{{ required "set image.repository" .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
resources: {{- toYaml .Values.resources | nindent 2 }}
{{- end }}

{{- define "kcenter.tokenSecret" -}}
{{ required "set tokenSecret to a Secret with the keys token and read-token" .Values.tokenSecret | quote }}
{{- end }}
