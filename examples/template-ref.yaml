# A workflow that calls a template of the shared WorkflowTemplate in workflow-template.yaml, and uses its output.
# Run it:      kubectl apply -f examples/workflow-template.yaml && podreeve submit examples/template-ref.yaml --log
# Run it here: podreeve run examples/template-ref.yaml examples/workflow-template.yaml
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  generateName: template-ref-
spec:
  entrypoint: main
  templates:
    - name: main
      steps:
        - - name: build
            templateRef: {name: images, template: build}
            arguments:
              parameters:
                - {name: service, value: checkout}
                - {name: tag, value: v1.4.0}
        - - name: deploy
            template: deploy
            arguments:
              parameters:
                - {name: image, value: "{{steps.build.outputs.parameters.image}}"}

    - name: deploy
      inputs:
        parameters:
          - name: image
      container:
        image: busybox
        command: [echo, "deployed {{inputs.parameters.image}}"]
