apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: podreeve-pull-secrets
  labels: {app.kubernetes.io/name: podreeve}
rules:
  - apiGroups: [""]
    resources: [serviceaccounts, secrets]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: podreeve-pull-secrets
  labels: {app.kubernetes.io/name: podreeve}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: podreeve-pull-secrets}
subjects:
  - {kind: ServiceAccount, name: podreeve, namespace: podreeve}
