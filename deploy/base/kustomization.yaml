# A controller for all namespaces. docs/installing.md shows an overlay that names your images.
#
# The CRDs are apart, in ../crds, so that `kubectl delete -k` never takes the workflows.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - rbac.yaml
  - user-roles.yaml
  - config.yaml
  - controller.yaml
labels:
  - pairs: {app.kubernetes.io/name: podreeve}
configurations:
  - image-fields.yaml
