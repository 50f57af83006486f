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

# More variables for the controller, such as RUST_LOG, PODREEVE_LOG_FORMAT or PODREEVE_QPS.
env: []

podAnnotations:
  prometheus.io/scrape: "true"
  prometheus.io/port: "8080"
nodeSelector:
  kubernetes.io/os: linux
tolerations: []
priorityClassName: ""
