{{- if and .Values.userRoles (not .Values.managedNamespace) }}
{{- range $role := list "view" "edit" "admin" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "podreeve.prefix" $ }}-{{ $role }}
  labels:
    app.kubernetes.io/name: podreeve
    rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"
{{ include "podreeve.userRules" $role }}
{{- end }}
{{- end }}
