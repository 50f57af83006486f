# A release that waits for a person between staging and production. No pod runs while it waits.
# Run it:     podreeve submit examples/approval.yaml
# Approve it: podreeve resume @latest --node-field-selector displayName=approve -p ticket=CHG-1042
# Reject it:  podreeve stop @latest --node-field-selector displayName=approve --message "not today"
# `podreeve run examples/approval.yaml` asks on the terminal instead.
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  generateName: approval-
spec:
  entrypoint: release
  # The release fails if nobody has answered in three days. A `duration` on the suspend step would approve it instead.
  activeDeadlineSeconds: 259200
  templates:
    - name: release
      steps:
        - - name: staging
            template: deploy
            arguments:
              parameters:
                - {name: site, value: staging}
        - - name: approve
            template: approve
        - - name: production
            template: deploy
            arguments:
              parameters:
                - {name: site, value: production}
                - {name: ticket, value: "{{steps.approve.outputs.parameters.ticket}}"}

    - name: approve
      suspend: {}
      outputs:
        parameters:
          - name: ticket
            valueFrom:
              supplied: {}

    - name: deploy
      inputs:
        parameters:
          - name: site
          - {name: ticket, default: none}
      container:
        image: busybox
        command: [echo, "deployed to {{inputs.parameters.site}}, ticket: {{inputs.parameters.ticket}}"]
