# One step that prints a parameter. Try: podreeve run examples/hello.yaml -p who=you
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  generateName: hello-
spec:
  entrypoint: greet
  arguments:
    parameters:
      - name: who
        value: world
  templates:
    - name: greet
      container:
        image: busybox
        command: [echo]
        args: ["Hello, {{workflow.parameters.who}}!"]
