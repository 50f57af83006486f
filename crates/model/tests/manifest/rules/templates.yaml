apiVersion: argoproj.io/v1alpha1
kind: Workflow
spec:
  entrypoint: wait
  volumes: [{name: work, emptyDir: {}}]
  templates:
    - {name: idle}  #~ error: does nothing
    - {name: two, suspend: {}, steps: []}  #~ error: both `steps` and `suspend`
    - name: wait
      suspend: {duration: soon}  #~ warning: not a duration
      outputs: {parameters: [{name: answer, valueFrom: {supplied: {}}}]}
    - name: group
      steps: []
      timeout: 1m  #~ error: a steps template cannot have `timeout`
      activeDeadlineSeconds: 60  #~ error: cannot have `activeDeadlineSeconds`
      resourceClaims: [{name: gpu}]  #~ error: cannot have `resourceClaims`
      inputs: {artifacts: [{name: a, path: /a}]}  #~ error: only a template with a container
      outputs: {parameters: [{name: a, valueFrom: {path: /a}}]}  #~ error: from `parameter` or `expression`
    - name: timed
      container: {}  #~ error: an image is required
      parallelism: 2  #~ error: a container template cannot have `parallelism`
      timeout: "300"  #~ error: write `300s`
      pendingTimeout: long  #~ error: not a duration
      activeDeadlineSeconds: -1  #~ error: 0 or more
      retryStrategy:
        retryPolicy: OnFail  #~ error: expected one of Always
        limit: three  #~ warning: whole number
        expression: lastRetry.exitCode ==  #~ error: cannot read
        backoff: {duration: 10, factor: 2, maxDuration: 2d}  #~ warning: `2d` is not a duration
    - name: files
      inputs:
        artifacts:
          - {name: a}  #~ error: needs a `path`
          - {name: b, path: /b, from: elsewhere}  #~ error: cannot have `from`
          - {name: c, path: /work, git: {}}  #~ error: needs `repo`  #~ error: already mounted
      container:
        name: init
        image: i
        volumeMounts:
          - {name: work, mountPath: /work}
          - {name: wrok, mountPath: /other}  #~ warning: did you mean `work`?
      initContainers:
        - {name: init, image: i}  #~ error: already has a container named `init`
        - {image: i}  #~ error: a name is required
      sidecars: [{name: main, image: i}]  #~ warning: already taken
      outputs:
        parameters:
          - {name: a}  #~ error: needs `value` or `valueFrom`
          - {name: b, value: 1, valueFrom: {path: /b}}  #~ error: both `value` and `valueFrom`
          - {name: c, valueFrom: {parameter: c}}  #~ error: must come from `path`
          - {name: d, valueFrom: {path: /d, jqFilter: .}}  #~ error: both `path` and `jqFilter`
          - {name: e, value: 1, globalName: a b}  #~ error: not a valid name
      metrics:
        prometheus:
          - {name: a-b, help: h, counter: {value: "1"}}  #~ error: not a valid name
          - {name: c, gauge: {}}  #~ error: needs `help`  #~ error: needs `value`
    - name: set
      outputs: {parameters: [{name: a, value: 1}]}
      containerSet:
        containers:  #~ error: a container named `main`
          - {name: a, image: i, dependencies: [b]}  #~ error: `a` -> `b` -> `a`
          - {name: b, image: i, dependencies: [a, c]}  #~ error: no container named `c`
    - {name: empty-set, containerSet: {containers: []}}  #~ error: at least one container
    - {name: action, resource: {action: aply, manifest: "a: b"}}  #~ error: did you mean `apply`?
    - {name: no-manifest, resource: {action: create}}  #~ error: exactly one of
    - {name: bad-manifest, resource: {action: create, manifest: "a: ["}}  #~ error: cannot be read
