# A CI pipeline as a DAG: check out once, lint and test in parallel, and publish only from the main branch.
# The source passes between tasks as an artifact, so a cluster needs an artifact repository (docs/artifacts.md).
# Run it: podreeve run examples/ci.yaml -p branch=main
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  generateName: ci-
spec:
  entrypoint: pipeline
  activeDeadlineSeconds: 1800
  ttlStrategy:
    secondsAfterCompletion: 86400
  arguments:
    parameters:
      - name: branch
        value: main
  templates:
    - name: pipeline
      dag:
        tasks:
          - name: checkout
            template: checkout
          - name: lint
            depends: checkout
            template: in-source
            arguments:
              parameters: [{name: command, value: "sh -n greet.sh && echo the syntax is valid"}]
              artifacts: [{name: source, from: "{{tasks.checkout.outputs.artifacts.source}}"}]
          - name: test
            depends: checkout
            template: in-source
            arguments:
              parameters: [{name: command, value: "sh greet.sh tests | grep 'Hello, tests'"}]
              artifacts: [{name: source, from: "{{tasks.checkout.outputs.artifacts.source}}"}]
          - name: publish
            depends: lint && test
            # An expression compares the name as a string, whatever characters a branch has.
            when: "{{= workflow.parameters.branch == 'main' }}"
            template: in-source
            arguments:
              parameters: [{name: command, value: "echo published greet.sh from $(cat BRANCH)"}]
              artifacts: [{name: source, from: "{{tasks.checkout.outputs.artifacts.source}}"}]

    # This writes a tiny project. In your pipeline, clone your repository into /tmp/source.
    - name: checkout
      outputs:
        artifacts:
          - name: source
            path: /tmp/source
      script:
        image: busybox
        command: [sh, -e]
        # A value that comes from outside goes in a variable, where the shell cannot run it as code.
        env:
          - name: BRANCH
            value: "{{workflow.parameters.branch}}"
        source: |
          mkdir /tmp/source
          echo 'echo "Hello, $1"' > /tmp/source/greet.sh
          echo "$BRANCH" > /tmp/source/BRANCH

    - name: in-source
      inputs:
        parameters:
          - name: command
        artifacts:
          - name: source
            path: /source
      script:
        image: busybox
        command: [sh, -e]
        workingDir: /source
        source: "{{inputs.parameters.command}}"
