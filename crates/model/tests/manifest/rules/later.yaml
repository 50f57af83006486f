apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  generateName: Sweep_  #~ error: refuses the name `Sweep_`
  namespace: data.team  #~ error: refuses the name `data.team`
  labels:
    example.com/Team_1: A.b-c
    empty: ""
    owner: data team  #~ error: as a label's value
    a/b/c: x  #~ error: as a label's key
spec:
  entrypoint: main
  dnsPolicy: clusterfirst  #~ error: did you mean `ClusterFirst`?
  tolerations: [{operator: exists, effect: NoSchedule}]  #~ error: did you mean `Exists`?
  podMetadata: {labels: {run: "{{workflow.name}}", cost: "-1"}}  #~ error: refuses `-1`
  volumes: [{name: my_data, emptyDir: {}}]  #~ error: refuses the name `my_data`
  templateDefaults: {container: {imagePullPolicy: never}}  #~ error: did you mean `Never`?
  templates:
    - name: main
      container:
        name: Any_Name
        image: i
        imagePullPolicy: always  #~ error: did you mean `Always`?
        ports: [{containerPort: 80, protocol: tcp}]  #~ error: did you mean `TCP`?
        resources:
          requests:
            cpu: 2  #~ error: the request `2` is above the limit `1500m`
            memory: 1G
            ephemeral-storage: 1Gi
          limits: {cpu: 1500m, memory: 1Gi}
      sidecars:
        - {name: Proxy, image: i, imagePullPolicy: "${POLICY}"}  #~ error: refuses the name `Proxy`
    - name: patched
      podSpecPatch: '{containers: [{name: main, imagePullPolicy: Sometimes, resources: {limits: {cpu: 4}}}]}'  #~ error: found `Sometimes`
      container: {image: i, resources: {requests: {cpu: 2}, limits: {cpu: 1}}}
    - name: variables
      inputs: {parameters: [{name: ip, value: x}]}
      retryStrategy:
        expression: lastRetry.exitcode == "1" && lastRetry.status == "Failed"  #~ error: did you mean `lastRetry.exitCode`?
      container:
        image: i
        args:
          - "{{input.parameters.ip}}"  #~ error: did you mean `inputs.parameters.ip`?
          - "{{= Inputs.parameters.ip }}"  #~ error: did you mean `inputs.parameters.ip`?
          - "{{parameters.ip}}"  #~ warning: did you mean `inputs.parameters.ip`?
          - "{{workflows.name}}"  #~ warning: did you mean `workflow.name`?
          - "{{lastretry.message}}"  #~ error: did you mean `lastRetry.message`?
          - "{{lastRetry.reason}}"  #~ error: has exitCode, status
          - "{{lastRetry.duration}} {{ input.path }} {{ task.owner }} {{ .Values.x }} {{ user.name | upper }}"
---
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata: {name: nightly-}  #~ error: refuses the name `nightly-`
spec: {entrypoint: main, templates: [{name: main, suspend: {}}]}
