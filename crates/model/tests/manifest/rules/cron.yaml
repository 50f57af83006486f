apiVersion: argoproj.io/v1alpha1
kind: CronWorkflow
metadata:
  name: a-name-that-leaves-no-room-for-the-time-of-its-launch  #~ error: may have 52
spec:
  schedule: "0 2 * * *"
  schedules:
    - "*/15 0-6,22 ? jan-MAR mon-fri"
    - "5/10 * 31 2,3 *"
    - "0 2 29 2 *"
    - "0 2 30 2 1"
    - "0 2 30 2 *"  #~ error: never comes
    - "0 0 31 apr,jun ?"  #~ error: never comes
    - "@midnight"
    - "@every 1h30m"
    - "CRON_TZ=Asia/Tokyo 0 9 * * 0"
    - "0 30 2 * * *"  #~ error: expected 5 fields
    - "60 * * * *"  #~ error: not a schedule
    - "0 0 L * *"  #~ error: found `L`
    - "0 0 * * 1-7"  #~ error: from 0, Sunday, to 6
    - "@every 60"  #~ error: takes a duration
    - "@often"  #~ error: not a schedule
  timezone: europe/berlin  #~ error: did you mean `Europe/Berlin`?
  concurrencyPolicy: Skip  #~ error: expected one of Allow, Forbid, Replace
  startingDeadlineSeconds: -1  #~ error: negative
  when: "{{= cronworkflow.lastScheduledTime == nil }}"
  stopStrategy: {expression: cronworkflow.faild > 2}  #~ warning: `cronworkflow.failed`?
  workflowMetadata: {labels: {team: data}}
  workflowSpec:
    entrypoint: main
    arguments: {parameters: [{name: day}]}  #~ error: has no value
    templates:
      - {name: main, container: {image: "{{workflow.labels.team}}:{{workflow.scheduledTime}}"}}
---
apiVersion: argoproj.io/v1alpha1
kind: CronWorkflow
spec:  #~ error: at least one entry
  workflowSpec:
    workflowTemplateRef: {name: absent}  #~ error: no WorkflowTemplate named `absent`
---
apiVersion: argoproj.io/v1alpha1
kind: CronWorkflow
spec:
  schedules: ["0 0 31 2 *"]
  suspend: true
  workflowSpec: {entrypoint: main, templates: [{name: main, suspend: {}}]}
