# For `promtool test rules`: no alert fires for a healthy controller, and each does for a sick one.
rule_files: [alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - {series: 'podreeve_leading{pod="a"}', values: 1x60}
      - {series: 'podreeve_leading{pod="b"}', values: 0x60}
      - {series: podreeve_containers_overdue, values: 0x58 1 1}
      - {series: 'podreeve_api_errors_total{code="403"}', values: 0+60x60}
      - {series: 'podreeve_waits{reason="lock"}', values: 5x60}
      - {series: 'podreeve_hand_off_seconds_bucket{le="0.05"}', values: 0+60x60}
      - {series: 'podreeve_hand_off_seconds_bucket{le="+Inf"}', values: 0+61x60}
    promql_expr_test:
      - {eval_time: 1h, expr: 'ALERTS{alertstate="firing"}', exp_samples: []}
  - interval: 1m
    input_series:
      - {series: podreeve_containers_overdue, values: 2x60}
      - {series: 'podreeve_api_errors_total{code="429"}', values: 0+60x60}
      - {series: 'podreeve_waits{reason="quota"}', values: 1x60}
      - {series: 'podreeve_waits{reason="channel"}', values: 1x60}
      - {series: 'podreeve_hand_off_seconds_bucket{le="2.5"}', values: 0x60}
      - {series: 'podreeve_hand_off_seconds_bucket{le="10"}', values: 0+60x60}
      - {series: 'podreeve_hand_off_seconds_bucket{le="+Inf"}', values: 0+60x60}
    promql_expr_test:
      - eval_time: 1h
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="PodreeveHasNoLeader"}', value: 1}
          - {labels: '{alertname="PodreeveContainersOverdue"}', value: 1}
          - {labels: '{alertname="PodreeveApiErrors"}', value: 1}
          - {labels: '{alertname="PodreeveStepsCannotStart"}', value: 1}
          - {labels: '{alertname="PodreeveChannelBlocked"}', value: 1}
          - {labels: '{alertname="PodreeveSlowHandOff"}', value: 1}
