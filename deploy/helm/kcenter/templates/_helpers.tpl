{{/* It always contains "kcenter", which the alerts look for in a job's name. */}}
{{- define "kcenter.name" -}}
{{- if contains "kcenter" .Release.Name }}{{ .Release.Name }}{{ else }}{{ .Release.Name }}-kcenter{{ end }}
{{- end }}

{{/* Any value as text. Helm reads a number as a float, and would print 20270104 as 2.0270104e+07. */}}
{{- define "kcenter.text" -}}
{{- if kindIs "string" . }}{{ . }}{{ else if not (kindIs "invalid" .) }}{{ toJson . }}{{ end }}
{{- end }}

{{/* Labels and the like, whose values Kubernetes takes only as text. */}}
{{- define "kcenter.textMap" -}}
{{- $texts := dict }}
{{- range $key, $value := . }}{{ $_ := set $texts $key (include "kcenter.text" $value) }}{{ end }}
{{- toYaml $texts }}
{{- end }}

{{/* A list of objects in which every field is text, but for a toleration's seconds. */}}
{{- define "kcenter.textMaps" -}}
{{- $items := list }}
{{- range . }}
{{- $texts := include "kcenter.textMap" . | fromYaml }}
{{- if hasKey . "tolerationSeconds" }}{{ $_ := set $texts "tolerationSeconds" .tolerationSeconds }}{{ end }}
{{- $items = append $items $texts }}
{{- end }}
{{- toYaml $items }}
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

{{/* Replicas from before 0.5 cannot read what a later one writes, so they must all stop first. */}}
{{- define "kcenter.strategy" -}}
{{- if has .Values.strategy (list "Recreate" "RollingUpdate") }}
{{- .Values.strategy }}
{{- else if .Values.strategy }}
{{- fail "strategy must be Recreate, RollingUpdate or empty" }}
{{- else }}
{{- $running := lookup "apps/v1" "Deployment" .Release.Namespace (include "kcenter.name" .) }}
{{- $version := dig "metadata" "labels" "app.kubernetes.io/version" "" $running }}
{{- ternary "Recreate" "RollingUpdate" (regexMatch `^0\.[1234]\.` $version) }}
{{- end }}
{{- end }}

{{- define "kcenter.image" -}}
{{- $repository := include "kcenter.text" .Values.image.repository | required "set image.repository" -}}
image: "{{ $repository }}:{{ include "kcenter.text" .Values.image.tag | default .Chart.AppVersion }}"
imagePullPolicy: {{ .Values.image.pullPolicy }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
resources: {{- toYaml .Values.resources | nindent 2 }}
{{- end }}

{{- define "kcenter.tokenSecret" -}}
{{ include "kcenter.text" .Values.tokenSecret | required "set tokenSecret to a Secret with the keys token and read-token" | quote }}
{{- end }}
