# What the controller may do. It has no pods/exec, and the pods of a workflow need no rights at all.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: podreeve
  namespace: podreeve
---
# In the namespaces that it serves.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: podreeve-workflows
rules:
  - apiGroups: [argoproj.io]
    resources: [workflows]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [argoproj.io]
    resources: [cronworkflows]
    verbs: [get, list, watch, patch]
  # Some clusters ask for this of whoever makes a workflow the owner of a pod.
  - apiGroups: [argoproj.io]
    resources: [workflows/finalizers, cronworkflows/finalizers]
    verbs: [update]
  - apiGroups: [argoproj.io]
    resources: [workflowtemplates, clusterworkflowtemplates]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, patch, delete]
  # For parameters that come from a ConfigMap, and the sizes of semaphores. Only memoize writes,
  # and only to a ConfigMap that is labelled as a cache.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, create, patch]
  # To tell of a workflow's transitions. And only Events say why a volume cannot be mounted.
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch, create]
  # To size Podreeve's own containers so that they pass wherever the step does.
  - apiGroups: [""]
    resources: [limitranges, resourcequotas]
    verbs: [list]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, create, patch, delete]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [get, create, delete]
  # For the stable addresses of daemons. Without these, a daemon's address is its pod's.
  - apiGroups: [""]
    resources: [services]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [get, list, watch, create, patch, delete]
  # OpenShift asks for this of whoever puts a pod's address in an EndpointSlice.
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices/restricted]
    verbs: [create]
  # To see whether an Argo controller serves the same workflows.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list, watch]
  # To tell whether such a Deployment has a say beyond its own namespace.
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: podreeve-workflows
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: podreeve-workflows}
subjects:
  - {kind: ServiceAccount, name: podreeve, namespace: podreeve}
---
# In the whole cluster, even if it serves one namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: podreeve-cluster
rules:
  # To tell when a node is lost.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  # For the label workflows.argoproj.io/parallelism-limit.
  - apiGroups: [""]
    resources: [namespaces]
    verbs: [list, watch]
  # To learn which pod an executor speaks for.
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: podreeve-cluster
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: podreeve-cluster}
subjects:
  - {kind: ServiceAccount, name: podreeve, namespace: podreeve}
---
# In its own namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: podreeve
  namespace: podreeve
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [podreeve]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [podreeve-ca]
    verbs: [get, list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [podreeve]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [services]
    resourceNames: [podreeve]
    verbs: [get]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    resourceNames: [podreeve]
    verbs: [list, watch, patch]
  # RBAC cannot limit a create by name.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices, endpointslices/restricted]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: podreeve
  namespace: podreeve
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: podreeve}
subjects:
  - {kind: ServiceAccount, name: podreeve, namespace: podreeve}
