# The fields that lint refuses, or says have no effect.
entrypoint: main
executor: {serviceAccountName: account}
executorPlugins: [{metadata: {name: p}}]
synchronization: {mutexes: [{name: m, database: true}], semaphores: [{database: {key: k}}]}
arguments: {parameters: [{name: p, valueFrom: {event: payload}}]}
templates:
  - name: main
    containerSet: {containers: [{name: main, image: i}], retryStrategy: {retries: 1}}
    archiveLocation: {artifactory: {}, hdfs: {}, oss: {}, plugin: {}, git: {repo: r}, http: {url: u}, raw: {data: d}}
    inputs:
      artifacts:
        - {name: a, path: /a, artifactory: {}, hdfs: {}, oss: {}, plugin: {}, archiveLogs: true}
        - name: b
          path: /b
          s3: {key: k, createBucketIfNotPresent: {}, encryptionOptions: {kmsEncryptionContext: c}}
        - {name: c, path: /c, http: {url: u, auth: {oauth2: {scopes: [s]}, clientCert: {a: b}}}}
    outputs: {result: r, exitCode: "0"}
