apiVersion: apps/v1
kind: Deployment
{{ include "kcenter.metadata" . }}
spec:
  replicas: {{ include "kcenter.text" .Values.replicas }}
  # Each pod that comes or goes makes the group share out the partitions, so go one at a time.
  minReadySeconds: 10
  strategy:
    {{- $strategy := include "kcenter.strategy" . }}
    type: {{ $strategy }}
    {{- if eq $strategy "RollingUpdate" }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  selector:
    matchLabels: {{- include "kcenter.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "kcenter.selector" . | nindent 8 }}
      annotations: {{- include "kcenter.textMap" .Values.podAnnotations | nindent 8 }}
    spec:
      # A Service named kcenter would otherwise set KCENTER_PORT to a URL.
      enableServiceLinks: false
      # 5 s to leave the Service, up to 10 s for requests and up to 20 s for checkpoints.
      terminationGracePeriodSeconds: 45
      automountServiceAccountToken: false
      {{- with include "kcenter.text" .Values.serviceAccountName }}
      serviceAccountName: {{ quote . }}
      {{- end }}
      imagePullSecrets: {{- include "kcenter.textMaps" .Values.image.pullSecrets | nindent 8 }}
      nodeSelector: {{- include "kcenter.textMap" .Values.nodeSelector | nindent 8 }}
      tolerations: {{- include "kcenter.textMaps" .Values.tolerations | nindent 8 }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "kcenter.selector" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        # numba will not read a cache that it cannot write to.
        - name: kernels
          {{- include "kcenter.image" . | nindent 10 }}
          command: [cp, -R, /var/cache/kcenter/., /kernels]
          volumeMounts:
            - {name: kernels, mountPath: /kernels}
      containers:
        - name: kcenter
          {{- include "kcenter.image" . | nindent 10 }}
          env: {{- include "kcenter.environment" . | nindent 12 }}
          {{- with include "kcenter.text" .Values.store.secret }}
          envFrom:
            - secretRef: {name: {{ quote . }}}
          {{- end }}
          ports:
            - {name: http, containerPort: 8000}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          # A rebalance makes every replica unready at once. Outlasting it keeps them in the
          # Service, so that clients get a 503 with Retry-After and not a refused connection.
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 12
          lifecycle:
            preStop:
              exec: {command: [sleep, "5"]}
          volumeMounts:
            - {name: kernels, mountPath: /var/cache/kcenter}
            - {name: data, mountPath: /var/lib/kcenter}
            - {name: tmp, mountPath: /tmp}
            {{- if include "kcenter.text" .Values.store.claim }}
            - {name: store, mountPath: /store}
            {{- end }}
            {{- if include "kcenter.text" .Values.kafka.caSecret }}
            - {name: kafka-ca, mountPath: /etc/kafka-ca, readOnly: true}
            {{- end }}
            {{- if include "kcenter.text" .Values.kafka.certSecret }}
            - {name: kafka-cert, mountPath: /etc/kafka-cert, readOnly: true}
            {{- end }}
      volumes:
        - {name: kernels, emptyDir: {}}
        - {name: data, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        {{- with include "kcenter.text" .Values.store.claim }}
        - name: store
          persistentVolumeClaim: {claimName: {{ quote . }}}
        {{- end }}
        {{- with include "kcenter.text" .Values.kafka.caSecret }}
        - name: kafka-ca
          secret: {secretName: {{ quote . }}}
        {{- end }}
        {{- with include "kcenter.text" .Values.kafka.certSecret }}
        - name: kafka-cert
          # 0440: the service reads the key through fsGroup.
          secret: {secretName: {{ quote . }}, defaultMode: 288}
        {{- end }}
