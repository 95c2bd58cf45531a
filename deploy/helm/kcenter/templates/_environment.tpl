{{- define "kcenter.environment" -}}
{{- if and .Values.store.url .Values.store.claim }}{{ fail "set only one of store.url and store.claim" }}{{ end }}
{{- $store := ternary "/store" .Values.store.url (not (empty .Values.store.claim)) -}}
- name: POD_IP
  valueFrom: {fieldRef: {fieldPath: status.podIP}}
- name: KCENTER_HOST
  value: {{ ternary "::" "0.0.0.0" .Values.ipv6 | quote }}
- name: KCENTER_ADVERTISE
  value: "http://{{ ternary "[$(POD_IP)]" "$(POD_IP)" .Values.ipv6 }}:8000"
- name: KCENTER_PEERS
  value: {{ join "," .Values.peers | quote }}
- name: KCENTER_STORE
  value: {{ required "set store.url or store.claim: replicas must share their checkpoints" $store | quote }}
- name: KCENTER_TOKEN
  valueFrom: {secretKeyRef: {name: {{ include "kcenter.tokenSecret" . }}, key: token}}
- name: KCENTER_READ_TOKEN
  valueFrom: {secretKeyRef: {name: {{ include "kcenter.tokenSecret" . }}, key: read-token}}
- name: KCENTER_KAFKA
  value: {{ required "set kafka.servers" .Values.kafka.servers | quote }}
{{- with .Values.kafka.secret }}
- name: KCENTER_KAFKA_USERNAME
  valueFrom: {secretKeyRef: {name: {{ quote . }}, key: username}}
- name: KCENTER_KAFKA_PASSWORD
  valueFrom: {secretKeyRef: {name: {{ quote . }}, key: password}}
{{- end }}
{{- if .Values.kafka.caSecret }}
- name: KCENTER_KAFKA_CA
  value: /etc/kafka-ca/ca.crt
{{- end }}
{{- range $name, $value := .Values.settings }}
{{- if has $name (list "host" "port" "advertise" "peers" "store" "kafka" "token" "read_token" "kafka_password" "tls_cert" "tls_key") }}
{{- fail (printf "settings.%s is the chart's to set; see values.yaml" $name) }}
{{- end }}
- name: KCENTER_{{ upper $name }}
  {{- /* As JSON, or a large number would come out as 1e+06. */}}
  value: {{ ternary $value (toJson $value) (kindIs "string" $value) | quote }}
{{- end }}
{{- end }}
