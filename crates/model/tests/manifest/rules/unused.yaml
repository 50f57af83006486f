apiVersion: argoproj.io/v1alpha1
kind: Workflow
spec:
  entrypoint: dag
  templates:
    - name: work
      inputs:
        parameters: [{name: used, default: x}]
        artifacts: [{name: used, path: /in, optional: true}]
      container: {image: i}
    - name: dag
      dag:
        tasks:
          - name: a
            template: work
            arguments:
              parameters:
                - {name: late, value: "of {{tasks.b.outputs.result}}"}
                - {name: expression, value: "{{= tasks.gone.outputs.result }}"}
                - {name: leading, value: "{{tasks.a.outputs.result}}"}  #~ error: remove the argument
                - {name: unknown, value: "of {{tasks.gone.outputs.result}}"}  #~ error: is not defined
              artifacts:
                - {name: own, raw: {data: "{{tasks.a.outputs.result}}"}}
                - {name: key, s3: {key: "{{tasks.b.outputs.result}}"}}
                - {name: used, raw: {data: "{{tasks.a.outputs.result}}"}}  #~ warning: reads from itself
            hooks:
              exit: {template: work, arguments: {parameters: [{name: other, value: "{{= inputs.gone }}"}]}}
          - {name: b, template: work, depends: c}
          - name: c
            template: work
            arguments:
              parameters: [{name: used, value: "{{tasks.b.outputs.result}}"}]  #~ error: it can only run later
    - name: steps
      steps:
        - - {name: a, template: work}
          - name: b
            template: work
            arguments:
              parameters:
                - {name: beside, value: "{{steps.a.outputs.result}}"}
                - {name: used, value: "{{steps.a.outputs.result}}"}  #~ warning: has not ended
