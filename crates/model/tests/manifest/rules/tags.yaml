apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  labels: {app.kubernetes.io/name: tags}
spec:
  entrypoint: steps
  arguments: {parameters: [{name: dry-run, value: no}]}
  podSpecPatch: "hostname: {{inputs.parameters.any}}-{{workflow.nmae}}"  #~ warning: `workflow.name`?
  templates:
    - name: work
      daemon: true
      inputs:
        parameters:
          - {name: text, value: "{{workflow.parameters.replaced}}"}  #~ warning: not defined
      outputs:
        parameters: [{name: id, globalName: last, valueFrom: {path: /id}}]
        artifacts: [{name: log, path: /log}]
      script:
        image: i
        source: |
          {{ inputs.parameters.text }} {{inputs.parameters}} {{pod.name}} {{node.name}} {{steps.name}}
          {{outputs.parameters.id.path}} {{outputs.artifacts.log.path}} {{workflow.outputs.parameters.last}}
          {{workflow.labels.app.kubernetes.io/name}} {{workflow.creationTimestamp.Y}} {{workflow.status}}
          {{workflow.parameters.{{inputs.parameters.text}}}} {{= inputs.parameters.other ?? 'none' }}
          {{.Digest}} {{$}} {{item}} {{retries}} {{ range .Items }} {{= it.name }} {{
          {{inputs.parameters.txet}}  #~ error: did you mean `inputs.parameters.text`?
          {{inputs.parameter.text}}  #~ error: did you mean `inputs.parameters.text`?
          {{workflow.labels.team}}  #~ error: not defined
          {{workflow.failures}}  #~ error: not defined
          {{item.key}}  #~ error: only a step with withItems
          {{= workflow.parameters.dry-run }}  #~ error: workflow.parameters['dry-run']
          {{= workflow.labels.team }}  #~ warning: not defined
          {{= sprig.default('a', inputs.parameters.b) }}  #~ warning: not defined
          {{= 1 + }}  #~ error: cannot read
          {{outputs.result}}  #~ warning: not defined
          {{workflow.name}  #~ error: is not closed
    - {name: wait, suspend: {}}
    - name: steps
      inputs: {parameters: [{name: outer, value: 1}]}
      steps:
        - - name: first
            template: work
            when: "'{{steps.last.status}}' == Succeeded"  #~ error: `last` has not ended
            hooks:
              exit: {template: work, arguments: {parameters: [{name: text, value: "{{steps.first.exitCode}}"}]}}
          - name: beside
            template: wait
            when: "{{steps.first.exitCode}} == 0"  #~ warning: run side by side
        - - name: each
            template: work
            withItems: [{os: linux}, {arch: arm}]
            arguments:
              parameters:
                - {name: a, value: "{{item.os}} {{item.arch}} {{steps.first.ip}} {{steps.first.outputs.result}}"}
                - {name: b, value: "{{steps.first.outputs.artifacts.log}} {{= steps['first'].id }}"}
                - {name: c, value: "{{item.cpu}}"}  #~ error: can come `arch`, `os`
                - {name: d, value: "{{steps.beside.outputs.result}}"}  #~ error: not defined
                - {name: e, value: "{{steps.first.outputs.parameters}}"}  #~ error: not defined
                - {name: f, value: "{{pod.name}}"}  #~ error: runs a pod
                - {name: g, value: "{{tasks.first.id}}"}  #~ error: no task named `first`
        - - name: last
            withParam: "{{steps.each.outputs.parameters}}"
            inline:
              container: {image: "{{item.any}} {{inputs.parameters.outer}} {{pod.name}}"}
      outputs:
        parameters:
          - {name: a, valueFrom: {parameter: "{{steps.frist.id}}"}}  #~ error: `steps.first.id`?
          - {name: b, valueFrom: {expression: "steps.frist.id"}}  #~ warning: `steps.first.id`?
    - name: dag
      dag:
        tasks:
          - {name: grandchild, template: wait, depends: child, when: "{{tasks.root.status}} == Failed"}
          - {name: child, template: wait, depends: root}
          - {name: root, template: work}
          - name: stranger
            template: work
            when: "{{tasks.root.exitCode}} == 0"  #~ warning: does not wait for it
            arguments:
              parameters: [{name: text, value: "{{tasks.root.outputs.result}}"}]  #~ error: depend on `root`
