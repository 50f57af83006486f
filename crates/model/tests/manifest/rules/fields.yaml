apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  generateName: fields-
  creationTimestamp: null
  lables: {}  #~ error: did you mean `labels`?
status: {anything: goes}
spec:
  entrypoint: main
  entrypoint: main  #~ error: written twice
  arguments:
    parameters:
      - {name: number, value: 2.0}
      - {name: list, value: [a]}  #~ error: expected text, found a list
      - {name: none, value: a, enum: []}  #~ error: at least one value
  parallelism: "{{workflow.parameters.number}}"  #~ error: cannot hold a tag
  priority: 3000000000  #~ error: a smaller number
  hostNetwork: "true"  #~ error: expected true or false
  podGC: {strategy: OnPodSucess}  #~ error: did you mean `OnPodSuccess`?
  volumeClaimGC: {strategy: ""}
  synchronization: {mutex: {name: singular}}
  tolerations: [{key: k, efect: NoSchedule}]  #~ error: did you mean `effect`?
  volumes:
  templates:
    - name: main
      steps:
        - name: flat  #~ error: steps are a list of lists
    - name: work
      retryStrategy: {limit: 2}
      script:
        image: python
        sorce: print()  #~ error: did you mean `source`?
        command: python -u  #~ error: expected a list
        env: [{name: A, value: 5}]  #~ error: quote the value
        resources:
          limits: {cpu: 0.5, memory: 1GB}  #~ error: expected a quantity
          requests: {cpu: "{{workflow.parameters.number}}"}  #~ error: only in podSpecPatch
        readinessProbe: {httpGet: {port: "{{workflow.parameters.number}}"}}
      sidecars:
        - {name: a, image: i, mirrorVolumeMounts: true}
        - {name: b, image: i, dependencies: [a]}  #~ error: unknown field `dependencies`
    - name: probe
      inputs: {artifacts: [{name: a, path: /a, raw: {data: a}, mode: "0755"}]}  #~ error: expected a whole number
      container: {image: i, livenessProbe: {tcpSocket: {port: [1]}}}  #~ error: tcpSocket.port: invalid type
    - name: bare
      container: busybox  #~ error: expected a mapping
---
apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplates  #~ error: did you mean `WorkflowTemplate`?
---
apiVersion: argoproj.io/v1alpha1
kind: Sensor
spec: {triggers: [], triggers: []}
---
apiVersion: example.com/v1
kind: Workflow
spec: {not: ours}
