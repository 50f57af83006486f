# A DAG in which one task lists the work, a task runs for each item, and the last adds up their outputs.
# Run it: podreeve run examples/fan-out.yaml
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  generateName: fan-out-
spec:
  entrypoint: main
  templates:
    - name: main
      dag:
        tasks:
          - name: list
            template: list
          - name: measure
            depends: list
            template: measure
            withParam: "{{tasks.list.outputs.result}}"
            arguments:
              parameters:
                - name: word
                  value: "{{item}}"
          - name: total
            depends: measure
            template: total
            arguments:
              parameters:
                - name: lengths
                  value: "{{tasks.measure.outputs.parameters.length}}"

    - name: list
      container:
        image: busybox
        command: [echo, '["reeve", "bailiff", "steward"]']

    # Each step has its own /tmp, so they can all write the same file.
    - name: measure
      inputs:
        parameters:
          - name: word
      outputs:
        parameters:
          - name: length
            valueFrom:
              path: /tmp/length
      script:
        image: busybox
        command: [sh]
        env:
          - name: WORD
            value: "{{inputs.parameters.word}}"
        source: |
          echo "${#WORD}" > /tmp/length
          echo "$WORD has ${#WORD} letters"

    - name: total
      inputs:
        parameters:
          - name: lengths
      script:
        image: busybox
        command: [sh]
        env:
          - name: LENGTHS
            value: "{{inputs.parameters.lengths}}"
        source: |
          total=0
          for length in $(echo "$LENGTHS" | tr -c 0-9 ' '); do
            total=$((total + length))
          done
          echo "$total letters in all"
