{{- with .Values.server }}{{- if .enabled }}
{{- $stateless := and .databaseSecret .blobs }}
{{- if and (gt (int .replicas) 1) (not $stateless) }}{{ fail "several servers need server.databaseSecret and server.blobs" }}{{ end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $.Release.Name }}-server
  labels: {{- include "baton.labels" $ | nindent 4 }}
spec:
  replicas: {{ .replicas }}
  strategy: {type: Recreate} # no old server may run on a migrated database
  selector:
    matchLabels: &labels
      {{- include "baton.labels" $ | nindent 6 }}
      app.kubernetes.io/component: server
  template:
    metadata: {labels: *labels}
    spec:
      {{- include "baton.pod" $ | nindent 6 }}
      serviceAccountName: {{ .serviceAccountName | quote }}
      automountServiceAccountToken: false
      nodeSelector: {{ toJson .nodeSelector }}
      tolerations: {{ toJson .tolerations }}
      containers:
        - name: server
          {{- include "baton.container" $ | nindent 10 }}
          args:
            - serve
            - --listen=:7700
            - --local-runner=false
            - --log-format=json
            - --admin-token-file=/keys/admin-token
            - --runner-token-file=/keys/runner-token
            - --secret-key-file=/keys/secret-key
            {{- with .url }}
            - {{ printf "--url=%s" . | quote }}
            {{- end }}
            {{- with .blobs }}
            - {{ printf "--blobs=%s" . | quote }}
            {{- end }}
            {{- range .args }}
            - {{ quote . }}
            {{- end }}
          {{- with .databaseSecret }}
          env: [{name: BATON_DATABASE, valueFrom: {secretKeyRef: {name: {{ quote . }}, key: url}}}]
          {{- end }}
          envFrom: {{ toJson .envFrom }}
          ports: [{name: http, containerPort: 7700}]
          startupProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 1, failureThreshold: 1800} # a migration can be long
          readinessProbe: {httpGet: {path: /healthz, port: http}, periodSeconds: 5, timeoutSeconds: 5}
          livenessProbe: {tcpSocket: {port: http}} # a restart does not bring a database back
          resources: {{ toJson .resources }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: keys, mountPath: /keys, readOnly: true}
      volumes:
        - name: data
          {{- if $stateless }}
          emptyDir: {}
          {{- else }}
          persistentVolumeClaim: {claimName: {{ $.Release.Name }}-data}
          {{- end }}
        - {name: tmp, emptyDir: {}}
        - {name: keys, secret: {secretName: {{ include "baton.secret" $ }}}}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $.Release.Name }}-server
  labels: {{- include "baton.labels" $ | nindent 4 }}
  annotations: {{ toJson .service.annotations }}
spec:
  type: {{ .service.type }}
  {{- with .service.clusterIP }}
  clusterIP: {{ quote . }}
  {{- end }}
  ports: [{name: http, port: {{ .service.port }}, targetPort: http}]
  selector:
    {{- include "baton.labels" $ | nindent 4 }}
    app.kubernetes.io/component: server
{{- if not $stateless }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ $.Release.Name }}-data
  labels: {{- include "baton.labels" $ | nindent 4 }}
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: {{ .storage.size }}}}
  {{- with .storage.className }}
  storageClassName: {{ quote . }}
  {{- end }}
{{- end }}
{{- with .ingress }}{{- if .host }}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  name: {{ $.Release.Name }}-server
  labels: {{- include "baton.labels" $ | nindent 4 }}
  annotations: {{ toJson .annotations }}
spec:
  {{- with .className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- if .tlsSecret }}
  tls: [{hosts: [{{ quote .host }}], secretName: {{ quote .tlsSecret }}}]
  {{- end }}
  rules:
    - host: {{ quote .host }}
      http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: {{ $.Release.Name }}-server, port: {name: http}}}}]}
{{- end }}{{- end }}
{{- end }}{{- end }}
