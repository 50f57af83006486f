apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata: {generateName: release-}
spec:
  entrypoint: main
  templates:
    - {name: main, steps: [[{name: test, template: test}]]}
    - name: test
      volumes: [{name: shared, emptyDir: {}}]
      container:
        image: busybox
        command: [sh, -c, "until [ -e /shared/up ]; do sleep 0.1; done; echo tested"]
        volumeMounts: [{name: shared, mountPath: /shared}]
      sidecars:
        - {name: proxy, image: busybox, command: [sh, -c, "echo proxying; touch /shared/up; sleep 600"], mirrorVolumeMounts: true}
