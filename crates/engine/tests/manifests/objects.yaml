apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata: {name: library}
spec:
  podMetadata:
    labels: {owner: library, level: library}
    annotations: {note: library}
  templates:
    - {name: pass, metadata: {labels: {level: template}}, container: {image: local, command: [run]}}
    - {name: indirect, steps: [[{name: a, template: pass}]]}
---
apiVersion: argoproj.io/v1alpha1
kind: ClusterWorkflowTemplate
metadata: {name: library}
spec:
  entrypoint: pass
  templates:
    - {name: pass, container: {image: shared, command: [run]}}
    - {name: fail, container: {image: fails, command: [run]}}
    - {name: err, container: {image: errs, command: [run]}}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: values, labels: {workflows.argoproj.io/configmap-type: Parameter}}
data: {colour: red}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: stores}
data: {other: "s3: {endpoint: other.test, bucket: other}"}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: cache, labels: {workflows.argoproj.io/configmap-type: Cache}}
data: {old: '{"nodeID": "n", "creationTimestamp": "2020-01-01T00:00:00Z"}'}
