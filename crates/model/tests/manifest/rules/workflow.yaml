apiVersion: argoproj.io/v1  #~ warning: argoproj.io/v1alpha1
kind: Workflow
metadata:
  name: a-name-that-is-just-one-character-longer-than-a-label-can-be-set  #~ error: has 64 characters
spec:  #~ error: an entrypoint is required
  onExit: tidy  #~ error: the input parameter `folder` of `tidy` is not supplied
  hooks:
    exit: {template: tidi}  #~ error: did you mean `tidy`?
    early: {template: wait}  #~ error: needs an `expression`
    late: {template: absent, expression: "true"}  #~ warning: no template named `absent`
    broken: {template: wait, expression: "workflow.status =="}  #~ error: cannot read
  arguments:
    parameters:
      - {name: a.b, value: 1}  #~ error: not a valid name
      - {name: twice, value: 1}
      - {name: twice, value: 2}  #~ error: already taken
      - {name: later}  #~ warning: pass it with -p
      - {name: stage, value: prd, enum: [dev, prod]}  #~ error: did you mean `prod`?
      - {name: size, value: 2, enum: ["1", 2.0]}
      - {name: file, valueFrom: {path: /a}}  #~ error: only from `configMapKeyRef`
      - {name: map, valueFrom: {configMapKeyRef: {name: m, key: k}, default: d}}
  parallelism: 0  #~ error: nothing could start
  ttlStrategy: {secondsAfterSuccess: -1}  #~ warning: negative
  podSpecPatch: "containers: ["  #~ warning: the patch cannot be read
  podGC:
    deleteDelayDuration: 1d  #~ warning: not a duration
    labelSelector:
      matchExpressions:
        - {key: a, operator: In}  #~ error: needs values
        - {key: a, operator: Exist}  #~ error: did you mean `Exists`?
        - {key: a, operator: NotIn, values: [b]}
  volumes: [{name: podreeve-run, emptyDir: {}}]  #~ error: reserved
  volumeClaimTemplates:
    - metadata: {name: work}
      spec: {accessModes: [ReadWriteOnly]}  #~ error: did you mean `ReadWriteOnce`?
    - spec: {}  #~ error: needs `metadata.name`
  templates:
    - {name: wait, suspend: {}}
    - {name: wait, suspend: {}}  #~ error: already taken
    - {name: under_score, suspend: {}}  #~ error: not a valid name
    - {suspend: {}}  #~ error: a name is required
    - {name: tidy, inputs: {parameters: [{name: folder}]}, suspend: {}}
---
apiVersion: argoproj.io/v1alpha1
kind: Workflow
spec:
  entrypoint: main  #~ error: the argument for its input `size` has no value
  arguments: {parameters: [{name: size}]}  #~ warning: has no value
  templateDefaults: {container: {image: base}}
  templates:
    - {name: main, inputs: {parameters: [{name: size}]}, container: {command: ["true"]}}
---
# A workflow gives a template its entrypoint, its values and its volumes.
apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata: {name: open}
spec:
  arguments: {parameters: [{name: size, enum: [1, 2]}]}
  templates:
    - name: main
      inputs: {parameters: [{name: any}]}
      container:
        image: "{{workflow.parameters.image}}"
        volumeMounts: [{name: work, mountPath: /work}]
---
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata: {name: namesake}
spec:
  entrypoint: main  #~ error: would be taken for the exit handler
  onExit: pause
  templates:
    - {name: main, dag: {tasks: [{name: onExit, template: pause}]}}
    - {name: pause, suspend: {}}
