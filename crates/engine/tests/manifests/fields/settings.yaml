# The fields that hold for a whole workflow, and those of a CronWorkflow.
workflowTemplateRef: {name: library, clusterScope: true}
workflowMetadata: {labels: {a: b}, annotations: {a: b}, labelsFrom: {c: {expression: "'d'"}}}
activeDeadlineSeconds: 40
ttlStrategy: {secondsAfterSuccess: 1}
podGC: {strategy: OnPodSuccess, deleteDelayDuration: 1h}
podDisruptionBudget: {minAvailable: 1}
podMetadata: {labels: {a: b}, annotations: {a: b}}
podSpecPatch: "hostname: h"
podResources: {limits: {cpu: 1}}
resourceClaims: [{name: gpu, resourceClaimName: gpu}]
podPriorityClassName: high
serviceAccountName: account
automountServiceAccountToken: false
nodeSelector: {a: b}
affinity: {podAffinity: {}}
tolerations: [{key: a}]
schedulerName: other
securityContext: {runAsUser: 7}
imagePullSecrets: [{name: s}]
hostAliases: [{ip: 127.0.0.1, hostnames: [h]}]
hostNetwork: true
dnsPolicy: Default
dnsConfig: {searches: [a.test]}
archiveLogs: true
artifactRepositoryRef: {configMap: stores, key: other}
---
workflowTemplateRef: {name: library, clusterScope: true}
ttlStrategy: {secondsAfterCompletion: 1}
podGC: {strategy: OnPodSuccess, labelSelector: {matchLabels: {a: b}}}
---
workflowTemplateRef: {name: library, clusterScope: true}
synchronization: {mutex: {name: a, namespace: other}}
---
workflowTemplateRef: {name: library, clusterScope: true}
priority: 3
synchronization:
  mutex: {name: a}
  mutexes: [{name: b}]
  semaphore: {configMapKeyRef: {name: sizes, key: a}}
  semaphores: [{configMapKeyRef: {name: sizes, key: b}}]
metrics:
  prometheus:
    - {name: a, help: h, labels: [{key: k, value: v}], counter: {value: 1}}
    - {name: b, help: h, gauge: {value: 1, operation: Sub}}
    - {name: c, help: h, gauge: {value: "{{workflow.duration}}", realtime: true}}
    - {name: d, help: h, histogram: {value: 1, buckets: [1]}}
    - {name: e, help: h, counter: {value: 1}, when: a == b}
---
workflowTemplateRef: {name: library, clusterScope: true}
synchronization: {semaphore: {namespace: other, configMapKeyRef: {name: sizes, key: a}}}
---
workflowTemplateRef: {name: library, clusterScope: true}
suspend: true
---
workflowTemplateRef: {name: library, clusterScope: true}
shutdown: Terminate
---
entrypoint: main
ttlStrategy: {secondsAfterFailure: 1}
volumes: [{name: v, emptyDir: {}}]
volumeClaimTemplates: [{metadata: {name: c}}]
volumeClaimGC: {strategy: OnWorkflowCompletion}
retryStrategy:
  limit: 3
  backoff: {duration: 2, factor: 3, cap: 7, maxDuration: 1h}
  affinity: {nodeAntiAffinity: {}}
templates:
  - {name: main, container: {image: fails, command: [run], volumeMounts: [{name: v, mountPath: /v}]}}
---
workflowTemplateRef: {name: library, clusterScope: true}
entrypoint: err
retryStrategy: {limit: 1, retryPolicy: OnError}
---
workflowTemplateRef: {name: library, clusterScope: true}
entrypoint: fail
retryStrategy: {limit: 1, expression: "false"}
---
workflowSpec: {workflowTemplateRef: {name: library, clusterScope: true}}
schedules: ["* * * * *"]
workflowMetadata: {labels: {a: b}}
concurrencyPolicy: Replace
successfulJobsHistoryLimit: 0
failedJobsHistoryLimit: 0
---
workflowSpec: {workflowTemplateRef: {name: library, clusterScope: true}}
schedule: 0 3 * * *
timezone: Asia/Tokyo
---
workflowSpec: {workflowTemplateRef: {name: library, clusterScope: true}}
schedules: ["* * * * *"]
startingDeadlineSeconds: 10
---
workflowSpec: {workflowTemplateRef: {name: library, clusterScope: true}}
schedules: ["* * * * *"]
when: a == b
---
workflowSpec: {workflowTemplateRef: {name: library, clusterScope: true}}
schedules: ["* * * * *"]
suspend: true
---
workflowSpec: {workflowTemplateRef: {name: library, clusterScope: true}}
schedules: ["* * * * *"]
stopStrategy: {expression: "true"}
