# Both kinds of warm pod: the next step's pod is made while a step runs, and a loop's items share two pods.
# Run it: podreeve submit examples/warm-pods.yaml --watch
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  generateName: warm-pods-
  annotations:
    podreeve.dev/warm-pods: "1"
spec:
  entrypoint: main
  templates:
    - name: main
      steps:
        - - name: count
            template: count
        - - name: announce
            template: announce
            arguments:
              parameters:
                - name: pages
                  value: "{{steps.count.outputs.result}}"
        - - name: convert
            template: convert
            withSequence:
              start: "1"
              end: "{{steps.count.outputs.result}}"
            arguments:
              parameters:
                - name: page
                  value: "{{item}}"

    - name: count
      container:
        image: busybox
        command: [sh, -c, "sleep 3; echo 6"]

    # Its pod starts while `count` runs, and is given its arguments when that has ended.
    - name: announce
      inputs:
        parameters:
          - name: pages
      container:
        image: busybox
        command: [echo, "converting {{inputs.parameters.pages}} pages"]

    - name: convert
      metadata:
        annotations:
          podreeve.dev/reuse-pods: "2"
      inputs:
        parameters:
          - name: page
      container:
        image: busybox
        command: [echo, "converted page {{inputs.parameters.page}}"]
