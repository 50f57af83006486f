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
rules:
  - apiGroups: [argoproj.io]
    resources: [workflows, workflowtemplates, clusterworkflowtemplates, cronworkflows]
    verbs: [get, list, watch{{ if ne $role "view" }}, create, update, patch, delete, deletecollection{{ end }}]
{{- end }}
{{- end }}
