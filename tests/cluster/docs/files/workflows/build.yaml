apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata: {generateName: build-}
spec:
  entrypoint: main
  arguments: {parameters: [{name: branch, value: none}, {name: level, value: "0"}]}
  templates:
    - {name: main, container: {image: busybox, command: [echo, "building {{workflow.parameters.branch}}"]}}
