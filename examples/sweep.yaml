# A parameter sweep: one trial for each pair of values, three at a time, and a last step that picks the best.
# Run it: podreeve run examples/sweep.yaml -p 'depths=[2, 4, 8]'
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  generateName: sweep-
spec:
  entrypoint: sweep
  parallelism: 3
  arguments:
    parameters:
      - name: depths
        value: "[2, 4, 8]"
      - name: trees
        value: "[50, 100]"
  templates:
    - name: sweep
      steps:
        - - name: trial
            template: trial
            # Every depth with every number of trees: [{"depth": 2, "trees": 50}, ...]
            withParam: >-
              {{= let trees = fromJSON(workflow.parameters.trees);
              flatten(map(fromJSON(workflow.parameters.depths), let depth = #; map(trees, {depth: depth, trees: #}))) }}
            arguments:
              parameters:
                - {name: depth, value: "{{item.depth}}"}
                - {name: trees, value: "{{item.trees}}"}
        - - name: choose
            template: choose
            arguments:
              parameters:
                # The output of a loop is a JSON list, with one entry for each trial.
                - {name: trials, value: "{{steps.trial.outputs.parameters.report}}"}

    - name: trial
      inputs:
        parameters:
          - name: depth
          - name: trees
      outputs:
        parameters:
          - name: report
            valueFrom: {path: /tmp/report.json}
      script:
        image: busybox
        command: [sh, -e]
        env:
          - {name: DEPTH, value: "{{inputs.parameters.depth}}"}
          - {name: TREES, value: "{{inputs.parameters.trees}}"}
        resources:
          requests: {cpu: 100m, memory: 32Mi}
        source: |
          # Replace this formula with your training command.
          loss=$(( (DEPTH - 4) * (DEPTH - 4) + 1000 / TREES ))
          echo "{\"depth\": $DEPTH, \"trees\": $TREES, \"loss\": $loss}" | tee /tmp/report.json

    - name: choose
      inputs:
        parameters:
          - name: trials
      container:
        image: busybox
        command: [echo, "the best trial is"]
        args: ["{{= toJson(first(sortBy(fromJSON(inputs.parameters.trials), .loss))) }}"]
