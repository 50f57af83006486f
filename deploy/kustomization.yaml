# The controller. The CRDs are apart, in crds/, so that `kubectl delete -k` never takes the workflows.
#
# To use your own registry, give `images` for podreeve and podreeve-init here or in an overlay.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - rbac.yaml
  - pull-secrets-rbac.yaml
  - user-roles.yaml
  - config.yaml
  - controller.yaml
labels:
  - pairs: {app.kubernetes.io/name: podreeve}
configurations:
  - image-fields.yaml
