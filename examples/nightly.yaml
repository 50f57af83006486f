# A nightly job that never overlaps itself, and that still starts if the controller was down at 03:30.
# Schedule it:  kubectl apply -f examples/nightly.yaml
# Run it once:  podreeve submit --from cronworkflow/nightly --log
# Run it here:  podreeve run examples/nightly.yaml
apiVersion: argoproj.io/v1alpha1
kind: CronWorkflow
metadata:
  name: nightly
spec:
  schedules: ["30 3 * * *"]
  # UTC has no daylight saving, so every day has exactly one 03:30.
  timezone: Etc/UTC
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 3600
  successfulJobsHistoryLimit: 7
  failedJobsHistoryLimit: 7
  workflowSpec:
    entrypoint: export
    # Under Forbid, a run that hangs would block every later one.
    activeDeadlineSeconds: 7200
    templates:
      - name: export
        retryStrategy:
          limit: 2
          backoff: {duration: 1m}
        script:
          image: busybox
          command: [sh, -e]
          env:
            - name: DAY
              value: "{{workflow.creationTimestamp.Y}}-{{workflow.creationTimestamp.m}}-{{workflow.creationTimestamp.d}}"
          source: |
            echo "exported the orders up to $DAY"
