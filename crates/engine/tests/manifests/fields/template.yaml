# A value for each field of a template. Each is tried alone, on each kind of template.
name: main
container: &container {image: i, command: [run]}
script: {image: i, command: [run], source: text}
containerSet: {containers: [{name: main, image: i, command: [run]}]}
steps:
  - [{name: a, inline: &fails {container: {image: fails, command: [run]}}, continueOn: {failed: true}}]
  - [{name: b, inline: {container: *container}}, {name: c, inline: {container: *container}}]
dag:
  tasks:
    - {name: a, inline: *fails}
    - {name: b, inline: {container: *container}, depends: a.Failed}
    - {name: c, inline: {container: *container}, depends: a.Failed}
suspend: {duration: 2}
resource: {action: get, flags: [configmap, a]}
http: {url: "http://server.test"}
data: {source: {}}
plugin: {any: {}}

annotations: {workflows.argoproj.io/display-name: shown}
inputs: {parameters: [{name: p, value: v}]}
outputs: {parameters: [{name: p, value: v}]}
daemon: true
retryStrategy: {limit: 1}
parallelism: 1
failFast: true
activeDeadlineSeconds: 50
timeout: 50s
pendingTimeout: 50s
initContainers: [{name: before, image: i, command: [run]}]
sidecars: [{name: beside, image: i, command: [run]}]
metadata: {labels: {a: b}}
podSpecPatch: "hostname: h"
podResources: {limits: {cpu: 1}}
resourceClaims: [{name: gpu, resourceClaimName: gpu}]
priorityClassName: high
serviceAccountName: account
automountServiceAccountToken: false
executor: {serviceAccountName: account}
volumes: [{name: v, emptyDir: {}}]
nodeSelector: {a: b}
affinity: {podAffinity: {}}
tolerations: [{key: a}]
schedulerName: other
securityContext: {runAsUser: 7}
hostAliases: [{ip: 127.0.0.1, hostnames: [h]}]
archiveLocation: {archiveLogs: true, s3: {endpoint: own.test, bucket: own, key: k}}
memoize: {key: k, maxAge: 1h, cache: {configMap: {name: cache}}}
synchronization: {mutexes: [{name: m}]}
metrics: {prometheus: [{name: m, help: h, counter: {value: 1}}]}
