# An example: only workflows' pods reach the channel, and only the namespace `monitoring` reaches the metrics.
# Change the namespaces to your own. A kubelet's probes pass any policy.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: podreeve
  namespace: podreeve
spec:
  podSelector:
    matchLabels: {app.kubernetes.io/name: podreeve}
  # The controller itself connects to the API server, to DNS and to registries. Their addresses are
  # your cluster's own, so this sets no rule for Egress.
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: channel}]
      from:
        - namespaceSelector: {}
          podSelector:
            matchExpressions: [{key: workflows.argoproj.io/workflow, operator: Exists}]
    - ports: [{port: health}]
      from:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: monitoring}
---
# For each namespace of workflows whose pods may not connect out already. Where they may, leave this
# out: it would become the only thing that they can reach.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: podreeve-executors
  namespace: workflows
spec:
  podSelector:
    matchExpressions: [{key: workflows.argoproj.io/workflow, operator: Exists}]
  policyTypes: [Egress]
  egress:
    - ports: [{port: 8443}]
      to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: podreeve}
          podSelector:
            matchLabels: {app.kubernetes.io/name: podreeve}
