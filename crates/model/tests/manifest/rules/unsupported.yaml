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
