{{- define "kcenter.environment" -}}
{{- $url := include "kcenter.text" .Values.store.url }}
{{- $claim := include "kcenter.text" .Values.store.claim }}
{{- if and $url $claim }}{{ fail "set only one of store.url and store.claim" }}{{ end }}
{{- $store := ternary $url "/store" (empty $claim) -}}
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
  value: {{ include "kcenter.text" .Values.kafka.servers | required "set kafka.servers" | quote }}
{{- with include "kcenter.text" .Values.kafka.secret }}
- name: KCENTER_KAFKA_USERNAME
  valueFrom: {secretKeyRef: {name: {{ quote . }}, key: username}}
- name: KCENTER_KAFKA_PASSWORD
  valueFrom: {secretKeyRef: {name: {{ quote . }}, key: password}}
{{- end }}
{{- if include "kcenter.text" .Values.kafka.caSecret }}
- name: KCENTER_KAFKA_CA
  value: /etc/kafka-ca/ca.crt
{{- end }}
{{- if include "kcenter.text" .Values.kafka.certSecret }}
- name: KCENTER_KAFKA_CERT
  value: /etc/kafka-cert/tls.crt
- name: KCENTER_KAFKA_KEY
  value: /etc/kafka-cert/tls.key
{{- end }}
{{- range $name, $value := .Values.settings }}
{{- if has $name (list "host" "port" "advertise" "peers" "store" "kafka" "token" "read_token" "kafka_password" "kafka_cert" "kafka_key" "tls_cert" "tls_key") }}
{{- fail (printf "settings.%s is the chart's to set; see values.yaml" $name) }}
{{- end }}
- name: KCENTER_{{ upper $name }}
  value: {{ include "kcenter.text" $value | quote }}
{{- end }}
{{- end }}
