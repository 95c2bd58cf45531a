apiVersion: v1
kind: Service
{{ include "kcenter.metadata" . }}
spec:
  type: {{ .Values.service.type }}
  selector: {{- include "kcenter.selector" . | nindent 4 }}
  ports:
    - {name: http, port: {{ .Values.service.port }}, targetPort: http}
