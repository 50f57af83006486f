{{- /* deploy/server/rbac.yaml gives the reasons for the rules that are always there. */ -}}
{{- if (.Values.server).enabled }}
{{- $server := .Values.server }}
{{- if eq $server.serviceAccount.name .Values.serviceAccount.name }}
{{- fail "server.serviceAccount.name must differ from the controller's, which may not read the database's Secret" }}
{{- end }}
{{- if and $server.editWorkflows (not (has "server" $server.authModes)) }}
{{- fail "server.editWorkflows needs `server` in server.authModes" }}
{{- end }}

{{- $secrets := list "podreeve-database" $server.tlsSecretName }}
{{- $persistence := .Values.config.persistence | default dict }}
{{- if kindIs "string" $persistence }}{{ $persistence = fromYaml $persistence }}{{ end }}
{{- range $database := list "postgresql" "mysql" }}
{{- range $field := list "userNameSecret" "passwordSecret" }}
{{- $secrets = append $secrets (dig $database $field "name" "" $persistence) }}
{{- end }}
{{- end }}

{{- if $server.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ quote $server.serviceAccount.name }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {app.kubernetes.io/name: podreeve-server}
  {{- with $server.serviceAccount.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
{{- end }}
{{ include "podreeve.grantServer" (list . "server-workflows" .Values.managedNamespace) }}
rules:
  - apiGroups: [argoproj.io]
    resources: [workflows]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  {{- if or $server.keepLogLines $server.editWorkflows }}
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  {{- end }}
{{ include "podreeve.grantServer" (list . "server" .Release.Namespace) }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [podreeve]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: {{ compact $secrets | uniq | toJson }}
    verbs: [get]
{{- range $namespace, $accounts := $server.webhookClients }}
{{ include "podreeve.grantServer" (list $ "server-webhooks" $namespace) }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [argo-workflows-webhook-clients]
    verbs: [get]
  # A signed webhook acts as one of these accounts.
  - apiGroups: [""]
    resources: [serviceaccounts/token]
    resourceNames: {{ toJson $accounts }}
    verbs: [create]
{{- end }}
{{- if $server.editWorkflows }}
{{- if and .Values.userRoles (not .Values.managedNamespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "podreeve.prefix" . }}-server-edit-role
  labels: {app.kubernetes.io/name: podreeve-server}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "podreeve.prefix" . }}-edit}
subjects:
  - {kind: ServiceAccount, name: {{ quote $server.serviceAccount.name }}, namespace: {{ .Release.Namespace | quote }}}
{{- else }}
{{- /* The user roles are not installed, so it gets a role of its own with the same rules. */}}
{{ include "podreeve.grantServer" (list . "server-edit" .Values.managedNamespace) }}
{{ include "podreeve.userRules" "edit" }}
{{- end }}
{{- end }}
{{- end }}
