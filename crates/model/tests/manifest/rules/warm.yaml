apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  name: values
  labels:
    podreeve.dev/warm-pods: "2"  #~ error: `podreeve.dev/warm-pods` has no effect here; put it in a Workflow's
  annotations:
    podreeve.dev/warm-pods: 2  #~ error: podreeve.dev/warm-pods: expected text, found `2`; quote the value
    podreeve.dev/reuse-pods: "2"  #~ error: `podreeve.dev/reuse-pods` has no effect here; put it in the
    podreeve.io/warm-pod: "2"  #~ error: did you mean `podreeve.dev/warm-pods`?
    podreeve.dev/holds: "[]"
spec:
  entrypoint: main
  workflowMetadata:
    annotations:
      podreeve.dev/warm-pods: "101"  #~ error: "101" is not a number from 0 to 100
  podMetadata:
    annotations:
      podreeve.dev/warm-pods: "2"  #~ error: has no effect here
  templateDefaults:
    metadata:
      annotations:
        podreeve.dev/reuse-pods: "-1"  #~ error: "-1" is not a number from 0 to 100
  templates:
    - name: main
      annotations:
        podreeve.dev/reuse-pods: "2"  #~ error: has no effect, because a steps template runs no pod
      steps: [[{name: once, template: unlooped}]]
    - name: unlooped
      metadata:
        annotations:
          podreeve.dev/reuse-pods: "2"  #~ warning: has no effect, because no loop calls this template
          podreeve.dev/warm-pods: "2"  #~ error: has no effect here
          podreeve.dev/reuse-pod: "2"  #~ error: did you mean `podreeve.dev/reuse-pods`?
      container: {image: i}
    - name: word
      annotations:
        podreeve.dev/reuse-pods: "true"  #~ error: "true" is not a number
      container: {image: i}
    - name: number
      metadata:
        annotations:
          podreeve.dev/reuse-pods: 2  #~ error: expected text, found `2`
      container: {image: i}
---
apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata:
  name: library
  annotations:
    podreeve.dev/warm-pods: "2"  #~ error: or in `spec.workflowMetadata.annotations`
spec:
  templates:
    - {name: main, steps: [[{name: a, template: serve}]]}
    - {name: serve, daemon: true, container: {image: i}}
    - {name: for-others, annotations: {podreeve.dev/reuse-pods: "2"}, container: {image: i}}
---
apiVersion: argoproj.io/v1alpha1
kind: CronWorkflow
metadata:
  name: nightly
  annotations:
    podreeve.dev/warm-pods: "2"  #~ error: has no effect here
spec:
  schedules: ["0 2 * * *"]
  workflowMetadata:
    annotations:
      podreeve.dev/warm-pods: "{{workflow.name}}"  #~ error: tags are replaced only in
      podreeve.dev/reuse-pods: 2  #~ error: has no effect here #~ error: expected text, found `2`
  workflowSpec: {entrypoint: main, templates: [{name: main, suspend: {}}]}
---
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  name: ahead
  annotations: {podreeve.dev/warm-pods: "0"}
spec:
  entrypoint: main
  arguments: {parameters: [{name: pods, value: "2"}]}
  workflowMetadata: {annotations: {podreeve.dev/warm-pods: "{{workflow.parameters.pods}}"}}
  podSpecPatch: '{"priorityClassName": "{{= inputs.parameters?.class ?? `low`}}"}'
  volumes: [{name: made, persistentVolumeClaim: {claimName: "{{steps.first.outputs.result}}"}}]
  templates:
    - name: main
      steps:
        - - {name: first, template: plain}
        - - name: told
            template: told
            arguments: &first {parameters: [{name: v, value: "{{steps.first.outputs.result}}"}]}
          - {name: image, template: image, arguments: *first}  #~ warning: `image` gets an ordinary pod, because its pod depends on an earlier step, in more than its command, arguments, script and variables; `image` depends on the argument `v`
          - {name: secret, template: secret, arguments: *first}  #~ warning: `env` depends on the argument `v`
          - {name: linked, template: linked, arguments: *first}  #~ warning: `env` depends on the argument `v`
          - {name: keyed, template: keyed, arguments: *first}  #~ warning: `outputs` depends on the argument `v`
          - {name: nested, template: outer, arguments: *first}  #~ warning: a first step of `nested` gets an ordinary pod
          - {name: later, template: later, arguments: *first}
          - {name: mount, template: mount}  #~ warning: see the tags in `volumes`
          - name: class  #~ warning: `podSpecPatch` depends on the argument `class`
            template: class
            arguments: {parameters: [{name: class, value: "{{= steps.first.outputs.result}}"}]}
          - name: inline  #~ warning: see the tags in `nodeSelector`
            inline: {nodeSelector: {zone: "{{steps.first.outputs.result}}"}, container: {image: i}}
          - name: items  #~ warning: an item of `items` gets an ordinary pod, because its pod depends on an earlier step
            template: image
            withParam: "{{steps.first.outputs.result}}"
            arguments: {parameters: [{name: v, value: "{{item}}"}]}
        - - {name: known-by-now, template: image, arguments: *first}
          - {name: daemon, templateRef: {name: library, template: serve}}  #~ warning: because it is a daemon
          - {name: probe, template: probe}  #~ warning: the kubelet acts on its `livenessProbe`
          - {name: patch, template: patch}  #~ warning: the kubelet acts on its `lifecycle`
    - name: graph
      dag:
        tasks:
          - {name: a, template: plain}
          - name: b  #~ warning: its pod depends on an earlier step
            depends: a.Succeeded
            template: image
            arguments: &a {parameters: [{name: v, value: "{{tasks.a.outputs.result}}"}]}
          - {name: c, depends: b, template: image, arguments: *a}
    - {name: plain, container: {image: i}}
    - name: told
      inputs: &v {parameters: [{name: v}]}
      outputs: {parameters: [{name: p, valueFrom: {path: "/{{inputs.parameters.v}}"}}]}
      activeDeadlineSeconds: "{{inputs.parameters.v}}"
      script:
        image: i
        command: ["{{inputs.parameters.v}}"]
        args: ["{{inputs.parameters.v}}"]
        env: [{name: V, value: "{{inputs.parameters.v}}"}]
        source: "{{inputs.parameters.v}}"
    - name: image
      inputs: {parameters: [{name: v}, {name: full, value: "registry/{{inputs.parameters.v}}"}]}
      container: {image: "{{inputs.parameters.full}}"}
    - name: secret
      inputs: *v
      container: {image: i, env: [{name: V, valueFrom: {secretKeyRef: {name: "{{inputs.parameters.v}}", key: k}}}]}
    - name: linked
      inputs: *v
      container: {image: i, env: [{name: A, value: "{{inputs.parameters.v}}"}, {name: B, value: $(A)}]}
    - name: keyed
      inputs: *v
      outputs: {artifacts: [{name: a, path: /a, s3: {key: "{{inputs.parameters.v}}"}}]}
      container: {image: i}
    - name: outer
      inputs: *v
      steps: [[{name: a, template: image, arguments: &own {parameters: [{name: v, value: "{{inputs.parameters.v}}"}]}}]]
    - name: later
      inputs: *v
      steps: [[{name: a, template: plain}], [{name: b, template: image, arguments: *own}]]
    - {name: mount, container: {image: i, volumeMounts: [{name: made, mountPath: /made}]}}
    - {name: class, inputs: {parameters: [{name: class}]}, container: {image: i}}
    - {name: probe, container: {image: i, livenessProbe: {exec: {command: ["true"]}}}}
    - name: patch
      podSpecPatch: "containers: [{name: main, lifecycle: {preStop: {sleep: {seconds: 1}}}}]"
      container: {image: i}
---
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata: {name: reused}
spec:
  entrypoint: main
  templates:
    - name: main
      steps:
        - - {name: first, template: work, arguments: {parameters: [{name: v, value: a}]}}  #~ warning: `first` gets an ordinary pod, because it is not an item of a loop
        - - name: fine
            template: work
            withItems: [a, b]
            arguments: {parameters: [{name: v, value: "{{item}}"}, {name: image, value: "{{steps.first.outputs.result}}"}]}
          - name: images  #~ warning: an item of `images` gets an ordinary pod, because its pod differs from the other items'
            template: work
            withItems: [{image: a}, {image: b}]
            arguments: {parameters: [{name: v, value: a}, {name: image, value: "{{item.image}}"}]}
          - {name: labelled, template: labelled, withSequence: {count: 2}}  #~ warning: see the tags in `metadata`
    - name: work
      annotations: {podreeve.dev/reuse-pods: "{{= 1 + 1}}"}
      inputs: {parameters: [{name: v}, {name: image, value: i}]}
      outputs:
        parameters: [{name: p, valueFrom: {path: "/{{inputs.parameters.v}}"}}]
        artifacts: [{name: a, path: /a, s3: {key: "{{inputs.parameters.v}}"}}]
      container: {image: "{{inputs.parameters.image}}", args: ["{{inputs.parameters.v}}"]}
    - name: labelled
      metadata: {annotations: {podreeve.dev/reuse-pods: "2", own: "{{pod.name}}"}}
      container: {image: i}
---
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata: {name: by-default}
spec:
  entrypoint: main
  templateDefaults:
    annotations: {podreeve.dev/reuse-pods: "2"}
    script: {image: i, startupProbe: {exec: {command: ["true"]}}}
  templates:
    - name: main
      steps:
        - - {name: once, template: script}
          - {name: plain, template: plain, withItems: [a]}
          - {name: probed, template: script, withItems: [a]}  #~ warning: the kubelet acts on its `startupProbe`
          - {name: fetching, template: fetching, withItems: [a]}  #~ warning: its input artifacts are fetched
          - {name: opted-out, template: opted-out, withItems: [a]}
    - {name: plain, container: {image: i}}
    - {name: script, script: {image: i, source: s}}
    - {name: fetching, inputs: {artifacts: [{name: a, path: /a, raw: {data: a}}]}, container: {image: i}}
    - {name: opted-out, annotations: {podreeve.dev/reuse-pods: "0"}, script: {image: i, source: s}}
