# Lets the controller read a pod's pull secrets, to look up the entrypoint of a private image.
#
# This is read access to any Secret whose name is known. Leave the file out of kustomization.yaml if
# each container of a private image has a `command`, or its image is in the ConfigMap's `images`.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: podreeve-pull-secrets
rules:
  - apiGroups: [""]
    resources: [serviceaccounts, secrets]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: podreeve-pull-secrets
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: podreeve-pull-secrets}
subjects:
  - {kind: ServiceAccount, name: podreeve, namespace: podreeve}
