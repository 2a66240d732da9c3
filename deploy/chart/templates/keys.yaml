{{- if not .Values.existingSecret }}
{{- if not .Values.server.enabled }}{{ fail "a runner of another server needs existingSecret, with its runner-token" }}{{ end }}
{{- $known := (lookup "v1" "Secret" .Release.Namespace (include "baton.secret" .)).data | default dict }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ include "baton.secret" . }}
  labels: {{- include "baton.labels" . | nindent 4 }}
  annotations: {helm.sh/resource-policy: keep} # the stored secrets are lost without it
data:
  {{- range list "admin-token" "runner-token" "secret-key" }}
  {{ . }}: {{ get $known . | default (randBytes 32 | sha256sum | b64enc) }}
  {{- end }}
{{- end }}
