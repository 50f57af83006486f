# What the server needs to archive. It answers each API request with the caller's own credential.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: podreeve-server
  namespace: podreeve
  labels: {app.kubernetes.io/name: podreeve-server}
---
# In the namespaces that it serves.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: podreeve-server-workflows
  labels: {app.kubernetes.io/name: podreeve-server}
rules:
  # It patches a workflow to mark it as archived.
  - apiGroups: [argoproj.io]
    resources: [workflows]
    verbs: [get, list, watch, patch]
  # For what the archive keeps of each attempt. With --keep-log-lines or reused pods, add `get` on pods/log.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: podreeve-server-workflows
  labels: {app.kubernetes.io/name: podreeve-server}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: podreeve-server-workflows}
subjects:
  - {kind: ServiceAccount, name: podreeve-server, namespace: podreeve}
---
# In its own namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: podreeve-server
  namespace: podreeve
  labels: {app.kubernetes.io/name: podreeve-server}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [podreeve]
    verbs: [get, list, watch]
  # Add any other Secret that `persistence` or --tls-certificate-secret-name names. An empty list would
  # allow every Secret, and so the controller's CA key.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [podreeve-database]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: podreeve-server
  namespace: podreeve
  labels: {app.kubernetes.io/name: podreeve-server}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: podreeve-server}
subjects:
  - {kind: ServiceAccount, name: podreeve-server, namespace: podreeve}
