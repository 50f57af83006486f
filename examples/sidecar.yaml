# A sidecar that would run for ever. It is stopped as soon as the main container has ended.
# Run it: podreeve run examples/sidecar.yaml
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  generateName: sidecar-
spec:
  entrypoint: main
  templates:
    - name: main
      volumes:
        - name: pipes
          emptyDir: {}
      initContainers:
        - name: plumb
          image: busybox
          command: [mkfifo, /pipes/ask, /pipes/answer]
          mirrorVolumeMounts: true
      sidecars:
        - name: shouter
          image: busybox
          command: [sh, -c, "while :; do tr a-z A-Z < /pipes/ask > /pipes/answer; done"]
          mirrorVolumeMounts: true
      container:
        image: busybox
        command: [sh, -c, "echo no pod lingers > /pipes/ask & cat /pipes/answer"]
        volumeMounts:
          - name: pipes
            mountPath: /pipes
