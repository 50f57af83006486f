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

# `podreeve server` archives finished workflows, and serves the API and the web UI on port 2746 of the
# Service podreeve-server. It shares image, config, managedNamespace and the two security contexts with
# the controller. Set `config.persistence.archive` to turn archiving on.
server:
  enabled: false
  replicas: 1

  # The Secret that holds the database's URL. With no name, that is podreeve-database if it exists.
  # With no URL, the server connects as `config.persistence` says, and may read the Secrets named there.
  databaseSecret:
    name: ""
    key: url
  # Keep the archive in a file instead, for a trial or a small cluster. It allows only one replica.
  sqlite:
    enabled: false
    # A PersistentVolumeClaim of yours. Otherwise the chart creates one, which an uninstall leaves.
    existingClaim: ""
    size: 10Gi
    storageClassName: ""
  # How many of a failed step's last log lines the archive keeps. They can hold secrets.
  keepLogLines: 0

  # `client` acts with each caller's own credential. `server` acts with the server's service account
  # for anyone who can reach the Service.
  authModes: [client]
  # For the mode `server`: let that account edit Argo's kinds and read logs. Whoever can create a
  # workflow can run any pod in its namespace.
  editWorkflows: false
  # Serve HTTPS. The certificate is self-signed, unless tlsSecretName names a kubernetes.io/tls Secret.
  secure: true
  tlsSecretName: ""
  # The path under which a proxy shows the pages.
  baseHref: /
  # The service accounts that signed webhooks may act as, by namespace. For example:
  #   webhookClients: {ci: [github]}
  webhookClients: {}

  resources:
    requests: {cpu: 50m, memory: 64Mi}
    limits: {memory: 1Gi}
  # More variables, such as RUST_LOG or PODREEVE_LOG_FORMAT.
  env: []
  serviceAccount:
    create: true
    name: podreeve-server
    annotations: {}
  # Such as the database's CA certificate.
  extraVolumes: []
  extraVolumeMounts: []
  podLabels: {}
  podAnnotations: {}
  nodeSelector:
    kubernetes.io/os: linux
  affinity: {}
  tolerations: []
  priorityClassName: ""
