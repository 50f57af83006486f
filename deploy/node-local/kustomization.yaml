# Puts the executor on every node, so that pods need no init container. docs/performance.md says when to use it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [installer.yaml]
labels:
  - pairs: {app.kubernetes.io/name: podreeve-installer}
    includeSelectors: true
