# The controller's objects have fixed names, so each release needs a namespace of its own.

image:
  # What comes before `/podreeve` and `/podreeve-init`. Every workflow's pods pull these images too.
  registry: ""
  # The chart's appVersion by default.
  tag: ""
  # For the controller's own pods.
  pullSecrets: []

# The controller's settings, which docs/operating.md lists. For example:
#   config: {instanceID: podreeve, parallelism: 50}
config: {}

# Serve only this namespace, which must exist. It may be the release's own.
managedNamespace: ""

# The namespace of Argo's controller, which must exist. Set it if that is outside the managedNamespace.
argoNamespace: ""

# Let the controller read pull secrets, to look up the entrypoints of private images. That is read
# access to any Secret in the namespaces that it serves.
readPullSecrets: false

# Add Argo's kinds to the view, edit and admin roles. Not done with a managedNamespace.
userRoles: true

# One leads, and the rest stand by.
replicas: 2

# No CPU limit: a throttled leader would be late to renew its Lease.
resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 2Gi}

# More variables for the controller, such as RUST_LOG, PODREEVE_QPS or PODREEVE_REGISTRY_CREDENTIALS.
env: []

serviceAccount:
  # If this is false, the account must exist. The chart gives it the controller's roles either way.
  create: true
  name: podreeve
  # Such as those that give it a cloud identity.
  annotations: {}

# No runAsUser: the image names a user, and OpenShift assigns another.
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
# The container's.
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}

# For the controller's own pods, such as a private registry's CA certificate.
extraVolumes: []
extraVolumeMounts: []

# They cannot change app.kubernetes.io/name.
podLabels: {}
podAnnotations:
  prometheus.io/scrape: "true"
  prometheus.io/port: "8080"
nodeSelector:
  kubernetes.io/os: linux
affinity: {}
tolerations: []
priorityClassName: ""
