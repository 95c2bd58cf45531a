apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "kcenter.metadata" . }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "kcenter.selector" . | nindent 6 }}
