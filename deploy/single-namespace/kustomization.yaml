# A controller that lives in one namespace, which must exist, and serves no other.
#
# Whoever can run a pod there can use the controller's service account. The Helm chart can keep the two apart.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: workflows
resources: [../base]
# components: [../pull-secrets, ../server]
patches:
  # The namespace is yours, so an uninstall leaves it.
  - target: {kind: Namespace}
    patch: &delete '{$patch: delete, apiVersion: v1, kind: Any, metadata: {name: any}}'
  - target: {kind: ClusterRole, name: podreeve-(view|edit|admin)}
    patch: *delete
  - target: {kind: ClusterRole, name: &served podreeve-(workflows|pull-secrets|server-workflows)}
    patch: |
      - {op: replace, path: /kind, value: Role}
  - target: {kind: ClusterRoleBinding, name: *served}
    patch: |
      - {op: replace, path: /kind, value: RoleBinding}
      - {op: replace, path: /roleRef/kind, value: Role}
  - target: {name: podreeve-cluster}
    patch: |
      - {op: replace, path: /metadata/name, value: podreeve-NAMESPACE-cluster}
  - target: {kind: ClusterRoleBinding, name: .*-cluster}
    patch: |
      - {op: replace, path: /roleRef/name, value: podreeve-NAMESPACE-cluster}
  - target: {kind: Deployment}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: PODREEVE_MANAGED_NAMESPACE, value: $(POD_NAMESPACE)}
# The one ClusterRole has the namespace in its name, so that other namespaces can have controllers too.
replacements:
  - source: {kind: ServiceAccount, name: podreeve, fieldPath: metadata.namespace}
    targets:
      - select: {kind: ClusterRoleBinding, name: podreeve-NAMESPACE-cluster}
        fieldPaths: [metadata.name, roleRef.name]
        options: &second-word {delimiter: "-", index: 1}
      - select: {kind: ClusterRole, name: podreeve-NAMESPACE-cluster}
        fieldPaths: [metadata.name]
        options: *second-word
