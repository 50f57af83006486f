# An integration test against a server that runs as a daemon. The test starts when the server is ready, and the
# server is stopped when the test has ended. A local run needs `busybox` on this machine, and port 8181 free.
# Run it: podreeve run examples/daemon.yaml
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  generateName: daemon-
spec:
  entrypoint: main
  templates:
    - name: main
      steps:
        - - name: server
            template: server
        - - name: test
            template: test
            arguments:
              parameters:
                - {name: url, value: "http://{{steps.server.ip}}:8181/"}

    - name: server
      daemon: true
      # A daemon that can be retried gets a Service, so its replacement has the same address.
      retryStrategy:
        limit: 3
      script:
        image: busybox
        command: [sh, -e]
        source: |
          mkdir /tmp/www
          echo pong > /tmp/www/index.html
          exec busybox httpd -f -p 8181 -h /tmp/www
        readinessProbe:
          httpGet: {path: /, port: 8181}
          periodSeconds: 1

    - name: test
      inputs:
        parameters:
          - name: url
      script:
        image: busybox
        command: [sh, -e]
        source: |
          answer=$(busybox wget -qO- "{{inputs.parameters.url}}")
          echo "the server answered $answer"
