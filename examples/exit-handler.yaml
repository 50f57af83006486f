# An exit handler that always cleans up, and raises an alert only if the workflow did not succeed.
# It also runs after `podreeve stop`, but not after `podreeve terminate`.
# Run it, and make it fail: podreeve run examples/exit-handler.yaml -p exit-code=1
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  generateName: exit-handler-
spec:
  entrypoint: load-test
  onExit: finish
  arguments:
    parameters:
      - name: exit-code
        value: "0"
  templates:
    - name: load-test
      container:
        image: busybox
        command: [sh, -c, 'echo running the load test; exit "$CODE"']
        env:
          - {name: CODE, value: "{{workflow.parameters.exit-code}}"}

    # The two steps run in parallel, so the alert goes out even if the clean-up fails.
    - name: finish
      steps:
        - - name: clean-up
            template: clean-up
          - name: alert
            template: alert
            when: "{{workflow.status}} != Succeeded"

    - name: clean-up
      container:
        image: busybox
        command: [echo, "removed the test environment"]

    # To post to a chat service, make this an `http` template (docs/resources.md).
    - name: alert
      container:
        image: busybox
        command: [echo, "alert: {{workflow.name}} ended as {{workflow.status}}"]
