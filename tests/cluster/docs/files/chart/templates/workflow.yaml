apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata: {name: "{{ .Chart.Name }}"}
spec:
  entrypoint: main
  templates: [{name: main, suspend: {}}]
