apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata: {generateName: approval-}
spec:
  entrypoint: main
  templates:
    - {name: main, steps: [[{name: approve, template: approve}]]}
    - {name: approve, suspend: {}, outputs: {parameters: [{name: verdict, valueFrom: {supplied: {}}}]}}
