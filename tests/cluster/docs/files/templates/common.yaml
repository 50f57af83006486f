apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata: {name: library}
spec:
  entrypoint: compile
  templates:
    - {name: compile, container: {image: busybox, command: [echo, compiled]}}
---
apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata: {name: build}
spec:
  templates:
    - {name: test, container: {image: busybox, command: [echo, tested]}}
