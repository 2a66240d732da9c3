{{- with .Values.runner }}{{- if .enabled }}
{{- if not (or .serverUrl $.Values.server.enabled) }}{{ fail "a runner of another server needs runner.serverUrl" }}{{ end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $.Release.Name }}-runner
  labels: {{- include "baton.labels" $ | nindent 4 }}
data:
  pods.yaml: {{ toJson .podTemplates | quote }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $.Release.Name }}-runner
  labels: {{- include "baton.labels" $ | nindent 4 }}
spec:
  replicas: {{ .replicas }}
  selector:
    matchLabels: &labels
      {{- include "baton.labels" $ | nindent 6 }}
      app.kubernetes.io/component: runner
  template:
    metadata:
      labels: *labels
      annotations: {checksum/templates: {{ toJson .podTemplates | sha256sum | quote }}}
    spec:
      {{- include "baton.pod" $ | nindent 6 }}
      serviceAccountName: {{ $.Release.Name }}-runner
      terminationGracePeriodSeconds: {{ int .drainSeconds }}
      nodeSelector: {{ toJson .nodeSelector }}
      tolerations: {{ toJson .tolerations }}
      containers:
        - name: runner
          {{- include "baton.container" $ | nindent 10 }}
          args:
            - runner
            - --executor=kubernetes
            - --name=$(BATON_POD_NAME)
            - --log-format=json
            - --pod-templates=/templates/pods.yaml
            - --slots={{ int .slots }}
            - {{ printf "--namespace=%s" (.namespace | default $.Release.Namespace) | quote }}
            - {{ printf "--image=%s" .image | quote }}
            {{- if not $.Values.imagePullSecrets }}
            - {{ printf "--agent-image=%s" $.Values.image | quote }}
            {{- end }}
            {{- range .labels }}
            - {{ printf "--labels=%s" . | quote }}
            {{- end }}
            {{- range .args }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: BATON_SERVER, value: {{ .serverUrl | default (printf "http://%s-server:%d" $.Release.Name (int $.Values.server.service.port)) | quote }}}
            - {name: BATON_TOKEN_FILE, value: /keys/runner-token}
            - {name: BATON_POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: BATON_POD_UID, valueFrom: {fieldRef: {fieldPath: metadata.uid}}}
            - {name: BATON_POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
          envFrom: {{ toJson .envFrom }}
          resources: {{ toJson .resources }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tmp, mountPath: /tmp}
            - {name: keys, mountPath: /keys, readOnly: true}
            - {name: templates, mountPath: /templates, readOnly: true}
      volumes:
        - {name: data, emptyDir: {}}
        - {name: tmp, emptyDir: {}}
        - {name: keys, secret: {secretName: {{ include "baton.secret" $ }}, items: [{key: runner-token, path: runner-token}]}}
        - {name: templates, configMap: {name: {{ $.Release.Name }}-runner}}
{{- end }}{{- end }}
