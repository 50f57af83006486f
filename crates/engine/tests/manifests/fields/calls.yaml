# The fields of steps, tasks and hooks.
entrypoint: main
parallelism: 1
onExit: take
templates:
  - name: main
    steps:
      - - {name: a, template: take, arguments: &given {parameters: [{name: p, value: given}]}, onExit: take}
        - {name: b, templateRef: {name: library, template: fail, clusterScope: true}, continueOn: {failed: true}}
        - {name: c, inline: {container: {image: errs, command: [run]}}, continueOn: {error: true}}
      - - {name: d, template: take, when: a == b}
        - name: e
          template: take
          hooks: {exit: {template: take, arguments: *given}}
  - name: take
    inputs: {parameters: [{name: p, default: own}]}
    container: {image: i, command: [run, "{{inputs.parameters.p}}"]}
---
entrypoint: main
templates:
  - name: main
    steps:
      - - {name: a, template: nap, withItems: [1]}
        - {name: b, template: nap, withParam: "[1]"}
        - {name: c, template: nap, withSequence: {start: 2, end: 3, format: "%02d"}}
        - {name: d, template: nap, withSequence: {count: 1}}
  - {name: nap, suspend: {duration: 1}}
---
entrypoint: main
templates:
  - name: main
    dag:
      target: b c
      failFast: false
      tasks:
        - {name: a, templateRef: {name: library, template: pass}}
        - {name: b, templateRef: {name: library, template: fail, clusterScope: true}, depends: a}
        - {name: c, templateRef: {name: library, template: err, clusterScope: true}, depends: a}
        - {name: d, templateRef: {name: library, template: pass}}
---
entrypoint: main
templates:
  - {name: main, dag: {tasks: [{name: a, template: nap}, {name: b, template: nap, dependencies: [a]}]}}
  - {name: nap, suspend: {duration: 1}}
---
workflowTemplateRef: {name: library, clusterScope: true}
templateDefaults: {serviceAccountName: account}
hooks:
  running: {templateRef: {name: library, template: pass}, expression: "workflow.status == 'Running'"}
