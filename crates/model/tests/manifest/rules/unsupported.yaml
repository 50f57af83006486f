apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
spec:
  executorPlugins: [{metadata: {name: slack}}]  #~ error: executor plugins are not supported
  synchronization:
    mutexes:
      - {name: plain, database: false}
      - {name: shared, database: true}  #~ error: database locks are not supported
  templateDefaults:
    nodeSelector: {kubernetes.io/os: windows}  #~ error: Windows nodes are not supported
  templates:
    - name: linux
      nodeSelector: {kubernetes.io/os: linux}
      synchronization: {semaphore: {database: {key: k}}}  #~ error: database locks are not supported
      plugin: {}  #~ error: plugin templates are not supported
    - name: nested
      dag:
        tasks:
          - {name: a, inline: {data: {}}}  #~ error: tasks[a].inline.data: data templates are not supported
    - name: not-yet
      inputs:
        parameters:
          - {name: a, valueFrom: {event: payload.a}}  #~ error: values from events are not supported yet
      containerSet:
        containers: [{name: main, image: i}]
        retryStrategy: {retries: 2}  #~ error: retries inside a container set are not supported yet
    - name: stores
      container: {image: i}
      inputs:
        artifacts:
          - {name: a, path: /a, hdfs: {}}  #~ error: HDFS artifacts are not supported
          - {name: b, path: /b, raw: {data: b}}
      outputs:
        artifacts:
          - {name: c, path: /c, raw: {data: c}}  #~ error: git, http and raw outputs are not supported
    - name: flags
      resource: {action: get, flags: [pods, --watch]}  #~ error: the flag "--watch" is not supported
