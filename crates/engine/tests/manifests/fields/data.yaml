# The fields of parameters, artifacts and caches, and those of each kind of template.
entrypoint: main
arguments:
  parameters:
    - {name: a, valueFrom: {configMapKeyRef: {name: values, key: colour}}}
    - {name: b, valueFrom: {configMapKeyRef: {name: values, key: absent, optional: true}}}
    - {name: c, valueFrom: {configMapKeyRef: {name: values, key: absent}, default: d}}
templates:
  - name: main
    inputs: {parameters: [{name: a}, {name: b}, {name: c}, {name: d, default: x, enum: [x], description: shown}]}
    steps: [[{name: s, template: give}]]
    outputs:
      parameters:
        - {name: a, valueFrom: {parameter: "{{steps.s.outputs.parameters.p}}"}, globalName: g}
        - {name: b, valueFrom: {expression: "1 + 1"}}
  - name: give
    memoize: {key: k, maxAge: 1h, cache: {configMap: {name: cache}}}
    containerSet: {containers: [{name: main, image: i, command: [run]}], volumeMounts: [{name: v, mountPath: /v}]}
    volumes: [{name: v, emptyDir: {}}]
    outputs: {parameters: [{name: p, valueFrom: {path: /p}}]}
---
entrypoint: main
templates:
  - name: main
    memoize: {key: old, maxAge: 1h, cache: {configMap: {name: cache}}}
    suspend: {duration: 1}
    outputs: {parameters: [{name: p, valueFrom: {supplied: {}, default: d}}]}
---
entrypoint: main
artifactGC:
  strategy: OnWorkflowCompletion
  serviceAccountName: account
  podMetadata: {labels: {a: b}}
  podSpecPatch: "hostname: h"
templates:
  - name: main
    steps:
      - [{name: give, template: give}]
      - - name: take
          template: take
          arguments:
            artifacts:
              - {name: a, from: "{{steps.give.outputs.artifacts.a}}", subPath: part}
              - {name: b, fromExpression: steps.give.outputs.artifacts.b}
  - name: give
    container: &container {image: i, command: [run]}
    outputs:
      artifacts:
        - {name: a, path: /a, archive: {none: {}}, globalName: g}
        - {name: b, path: /b, archive: {zip: {}}}
        - {name: c, path: /c, archive: {tar: {compressionLevel: 1}}, deleted: true}
  - name: take
    container: *container
    inputs: {artifacts: [{name: a, path: /a, mode: 448, recurseMode: true}, {name: b, path: /b, optional: true}]}
---
entrypoint: main
templates:
  - name: main
    container: {image: i, command: [run]}
    archiveLocation: {archiveLogs: true, s3: {endpoint: own.test, bucket: b, key: k}}
    outputs:
      artifacts:
        - name: a
          path: /a
          artifactGC: {strategy: OnWorkflowCompletion, serviceAccountName: account, podMetadata: {labels: {a: b}}}
---
entrypoint: main
templates:
  - name: main
    container: {image: i, command: [run]}
    archiveLocation: {archiveLogs: true, gcs: {bucket: b, key: k, serviceAccountKeySecret: {name: s, key: k}}}
---
entrypoint: main
templates:
  - name: main
    container: {image: i, command: [run]}
    archiveLocation: {archiveLogs: true, azure: &azure {endpoint: "https://own.test", container: c, blob: b}}
    inputs:
      artifacts:
        - name: s3
          path: /s3
          s3:
            endpoint: own.test
            bucket: b
            key: k
            region: r
            insecure: true
            addressingStyle: path
            accessKeySecret: &secret {name: s, key: k, optional: true}
            secretKeySecret: *secret
            sessionTokenSecret: *secret
            caSecret: *secret
            useSDKCreds: true
            roleARN: role
            encryptionOptions: {enableEncryption: true, kmsKeyId: k, serverSideCustomerKeySecret: *secret}
        - {name: gcs, path: /gcs, gcs: {bucket: b, key: k}}
        - {name: azure, path: /azure, azure: {<<: *azure, accountKeySecret: *secret, useSDKCreds: true}}
        - name: git
          path: /git
          git:
            repo: https://git.test/r
            revision: r
            branch: b
            singleBranch: true
            depth: 1
            fetch: [f]
            disableSubmodules: true
            usernameSecret: *secret
            passwordSecret: *secret
            sshPrivateKeySecret: *secret
            insecureIgnoreHostKey: true
            insecureSkipTLS: true
        - name: http
          path: /http
          http:
            url: https://files.test
            headers: [{name: a, value: b}]
            auth: {basicAuth: {usernameSecret: *secret, passwordSecret: *secret}}
        - {name: raw, path: /raw, raw: {data: d}}
---
entrypoint: main
templates:
  - name: main
    resource:
      action: patch
      mergeStrategy: merge
      manifest: "{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}"
      setOwnerReference: true
      successCondition: data.a == b
      failureCondition: data.a == c
      flags: [configmap, a]
    outputs:
      parameters: [{name: a, valueFrom: {jsonPath: "{.data.a}"}}, {name: b, valueFrom: {jqFilter: .data.a}}]
---
entrypoint: main
templates:
  - name: main
    inputs: {artifacts: [{name: a, path: /a, raw: {data: d}}]}
    resource: {action: create, manifestFrom: {artifact: {name: a}}}
---
entrypoint: main
templates:
  - name: main
    http:
      method: POST
      url: https://server.test
      headers: [{name: a, value: b}, {name: c, valueFrom: {secretKeyRef: {name: s, key: k, optional: true}}}]
      timeoutSeconds: 1
      successCondition: response.statusCode == 201
      body: b
      bodyFrom: {bytes: Yg==}
      insecureSkipVerify: true
