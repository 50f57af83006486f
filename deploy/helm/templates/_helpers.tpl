{{/* The metadata of an object in the release's namespace. */}}
{{- define "podreeve.metadata" -}}
metadata:
  name: podreeve
  namespace: {{ .Release.Namespace | quote }}
  labels: {app.kubernetes.io/name: podreeve}
{{- end }}

{{- define "podreeve.serverMetadata" -}}
metadata:
  name: podreeve-server
  namespace: {{ .Release.Namespace | quote }}
  labels: {app.kubernetes.io/name: podreeve-server}
{{- end }}

{{/* How the names of objects outside that namespace begin, so that releases do not collide. */}}
{{- define "podreeve.prefix" -}}
podreeve{{ if ne .Release.Namespace "podreeve" }}-{{ .Release.Namespace }}{{ end }}
{{- end }}

{{/* Takes the root and an image's name. */}}
{{- define "podreeve.image" -}}
{{- $root := index . 0 -}}
{{- $name := list (trimSuffix "/" $root.Values.image.registry) (index . 1) | compact | join "/" -}}
{{ printf "%s:%s" $name ($root.Values.image.tag | default $root.Chart.AppVersion) | quote }}
{{- end }}

{{/*
A binding for the controller, and its role up to the rules. Takes the root, the end of their name,
and their namespace, which is empty for the whole cluster.
*/}}
{{- define "podreeve.grant" -}}
{{ include "podreeve.grantTo" (concat . (list (first .).Values.serviceAccount.name "podreeve")) }}
{{- end }}

{{/* The same for the server. */}}
{{- define "podreeve.grantServer" -}}
{{ include "podreeve.grantTo" (concat . (list (first .).Values.server.serviceAccount.name "podreeve-server")) }}
{{- end }}

{{/* Takes the name of the service account and the value of the objects' label, too. */}}
{{- define "podreeve.grantTo" -}}
{{- $root := index . 0 -}}
{{- $namespace := index . 2 -}}
{{- $kind := ternary "ClusterRole" "Role" (empty $namespace) -}}
{{- $prefix := ternary "podreeve" (include "podreeve.prefix" $root) (eq $namespace $root.Release.Namespace) -}}
{{- $name := list $prefix (index . 1) | compact | join "-" -}}
{{- $metadata := dict "name" $name "labels" (dict "app.kubernetes.io/name" (index . 4)) -}}
{{- with $namespace }}{{ $_ := set $metadata "namespace" . }}{{ end -}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata: {{ toJson $metadata }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ $name }}}
subjects:
  - {kind: ServiceAccount, name: {{ index . 3 | quote }}, namespace: {{ $root.Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata: {{ toJson $metadata }}
{{- end }}

{{/* The rules of the user role view, edit or admin. */}}
{{- define "podreeve.userRules" -}}
rules:
  - apiGroups: [argoproj.io]
    resources: [workflows, workflowtemplates, clusterworkflowtemplates, cronworkflows, workfloweventbindings]
    verbs: [get, list, watch{{ if ne . "view" }}, create, update, patch, delete, deletecollection{{ end }}]
{{- end }}
