# A job for spot nodes. It runs again if its pod is evicted or preempted or its node is lost, and it fails at once
# if its own command fails. Replace the label and the taint with those of your spot nodes.
# Run it:            podreeve submit examples/spot.yaml -p seconds=60 --watch
# Then interrupt it: kubectl delete pod -l example=spot
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  generateName: spot-
spec:
  entrypoint: render
  arguments:
    parameters:
      - name: seconds
        value: "1"
  templates:
    - name: render
      metadata:
        labels: {example: spot}
      retryStrategy:
        limit: 10
        # This policy covers disruptions, and a fixed list of network and quota errors.
        retryPolicy: OnTransientError
        backoff: {duration: 5s, factor: 2, cap: 5m}
        # Prefer another node than the ones that earlier attempts ran on.
        affinity:
          nodeAntiAffinity: {}
      tolerations:
        - {key: example.com/spot, operator: Exists, effect: NoSchedule}
      # A preference, so the job also runs when there is no spot capacity.
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              preference:
                matchExpressions:
                  - {key: example.com/spot, operator: Exists}
      script:
        image: busybox
        command: [sh, -e]
        env:
          - {name: DURATION, value: "{{workflow.parameters.seconds}}"}
        source: |
          echo "attempt {{retries}} has started"
          sleep "$DURATION"
          echo "rendered every frame"
