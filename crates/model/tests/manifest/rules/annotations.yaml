apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata: {name: watched}
spec:
  templateDefaults:
    metadata:
      annotations:
        podreeve.dev/verbose: loud  #~ error: podreeve.dev/verbose: "loud" is not true or false
  templates:
    - name: right
      retryStrategy: {limit: 2}
      inputs: {parameters: [{name: patience}]}
      metadata:
        annotations:
          podreeve.dev/stall-timeout: "{{inputs.parameters.patience}}"
          podreeve.dev/memory-ceiling: 1Gi
          podreeve.dev/checkpoint: /state/
          podreeve.dev/checkpoint-interval: 5m
      container: {image: i, resources: {limits: {memory: 1024Mi}}}
    - name: values
      metadata:
        annotations:
          podreeve.dev/stall-timeout: 0s  #~ error: podreeve.dev/stall-timeout: "0s" is less than a second
          podreeve.dev/memory-ceiling: 8GB  #~ error: podreeve.dev/memory-ceiling: "8GB" is not an amount
          podreeve.dev/checkpoint: state  #~ error: podreeve.dev/checkpoint: "state" is not an absolute path
          podreeve.dev/stall-timout: 1m  #~ error: did you mean `podreeve.dev/stall-timeout`?
      container: {image: i}
    - name: conflicts
      metadata:
        annotations:
          podreeve.dev/memory-ceiling: 1Gi  #~ error: is below the memory limit of 2Gi
          podreeve.dev/checkpoint: /data  #~ error: at which a volume is mounted
      volumes: [{name: data, emptyDir: {}}]
      container: {image: i, resources: {limits: {memory: 2Gi}}, volumeMounts: [{name: data, mountPath: /data}]}
    - name: lacking
      metadata:
        annotations:
          podreeve.dev/memory-ceiling: 1Gi  #~ warning: no effect without a retryStrategy
          podreeve.dev/checkpoint-interval: 1m  #~ error: needs `podreeve.dev/checkpoint`
      container: {image: i}
    - name: no-pod
      annotations:
        podreeve.dev/stall-timeout: 1m  #~ error: a suspend template cannot have
      suspend: {}
    - name: daemon
      daemon: true
      annotations:
        podreeve.dev/stable-address: "false"
        podreeve.dev/stable-adress: "false"  #~ error: did you mean `podreeve.dev/stable-address`?
      container: {image: i}
