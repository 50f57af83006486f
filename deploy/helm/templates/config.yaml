apiVersion: v1
kind: ConfigMap
{{ include "podreeve.metadata" . }}
{{- with .Values.config }}
data:
  {{- range $key, $value := . }}
  {{ quote $key }}: {{ ternary $value (toJson $value) (kindIs "string" $value) | toJson }}
  {{- end }}
{{- end }}
