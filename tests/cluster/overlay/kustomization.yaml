# What sets the test cluster's controller apart from the one that users install.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../../../deploy/base]
patches:
  - patch: |
      apiVersion: v1
      kind: ConfigMap
      metadata: {name: podreeve, namespace: podreeve}
      data:
        registryMirrors: '{"*": ["http://10.200.0.1:5000"]}'
        # The tests of the archive run their own servers, and label their workflows.
        persistence: '{archive: true, archiveLabelSelector: {matchLabels: {test.podreeve.dev/archive: "true"}}}'
  # Tests crash node2.
  - patch: |
      apiVersion: apps/v1
      kind: Deployment
      metadata: {name: podreeve, namespace: podreeve}
      spec:
        template:
          spec:
            nodeSelector: {kubernetes.io/hostname: node1}
  # Only the test of traces serves this port, so all others run beside a collector that is down.
  - target: {kind: Deployment, name: podreeve}
    patch: |
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: OTEL_EXPORTER_OTLP_ENDPOINT, value: "http://10.200.0.1:4318"}
