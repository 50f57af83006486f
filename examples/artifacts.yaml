# Files between steps: a temporary folder that is deleted when the workflow ends, and a report that stays in the
# bucket as a plain object. A cluster needs an artifact repository (docs/artifacts.md); a local run uses a folder.
# Run it: podreeve run examples/artifacts.yaml --artifacts out
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  generateName: artifacts-
spec:
  entrypoint: main
  templates:
    - name: main
      steps:
        - - name: extract
            template: extract
        - - name: summarise
            template: summarise
            arguments:
              artifacts:
                - {name: orders, from: "{{steps.extract.outputs.artifacts.orders}}"}

    - name: extract
      outputs:
        artifacts:
          # By default an output is stored as a tarball, here orders.tgz.
          - name: orders
            path: /tmp/orders
            artifactGC: {strategy: OnWorkflowCompletion}
      script:
        image: busybox
        command: [sh, -e]
        source: |
          mkdir /tmp/orders
          printf 'bolts,40\nnuts,25\n' > /tmp/orders/monday.csv
          printf 'washers,35\n' > /tmp/orders/tuesday.csv

    - name: summarise
      inputs:
        artifacts:
          - name: orders
            path: /orders
      outputs:
        artifacts:
          # With `archive: none`, any tool can read report.txt from the bucket as it is.
          - name: report
            path: /tmp/report.txt
            archive:
              none: {}
      script:
        image: busybox
        command: [sh, -e]
        source: |
          awk -F, '{ parts += $2 } END { print NR " orders for " parts " parts" }' /orders/*.csv > /tmp/report.txt
          cat /tmp/report.txt
