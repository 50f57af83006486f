# Example alerts, as a Prometheus rule file. For the Prometheus Operator, this is a PrometheusRule's `spec`.
groups:
  - name: podreeve
    rules:
      - alert: PodreeveHasNoLeader
        expr: (sum(podreeve_leading) or vector(0)) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica holds the Lease, so no step starts. Read the log of its pods.
      - alert: PodreeveContainersOverdue
        expr: sum(podreeve_containers_overdue) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Containers still run long after they were to stop. Run `podreeve why --lingering -A`.
      - alert: PodreeveApiErrors
        expr: sum by (code) (rate(podreeve_api_errors_total{code=~"401|429|5..|none|watch"}[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Requests to the API server keep failing with {{ $labels.code }}.
      - alert: PodreeveStepsCannotStart
        expr: sum by (reason) (podreeve_waits{reason=~"access|quota|scheduling|image|configuration"}) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Some step has waited for {{ $labels.reason }} all this while. `podreeve why` says what would end that.
      - alert: PodreeveChannelBlocked
        expr: sum(podreeve_waits{reason="channel"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Executors cannot reach the controller, so steps are slower and large outputs fail. Check NetworkPolicies.
      - alert: PodreeveSlowHandOff
        expr: histogram_quantile(0.5, sum by (le) (rate(podreeve_hand_off_seconds_bucket[10m]))) > 2.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Half of all steps wait more than 2.5 s for the controller or the API server.
