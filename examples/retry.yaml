# A step that succeeds on its third attempt, and an exit handler that runs however the workflow ends.
# Run it: podreeve run examples/retry.yaml
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  generateName: retry-
spec:
  entrypoint: unsteady
  onExit: report
  templates:
    - name: unsteady
      retryStrategy:
        limit: 3
      script:
        image: busybox
        command: [sh]
        source: |
          echo "attempt {{retries}}"
          test "{{retries}}" -ge 2

    - name: report
      container:
        image: busybox
        command: [echo, "the workflow ended as {{workflow.status}}"]
