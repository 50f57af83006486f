# One migration at a time for each database, across all the workflows of a namespace.
# Run it twice, and the second waits for the first: podreeve submit examples/mutex.yaml -p seconds=30
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata:
  generateName: mutex-
spec:
  entrypoint: migrate
  arguments:
    parameters:
      - name: database
        value: orders
      - name: seconds
        value: "1"
  templates:
    - name: migrate
      # The name has the database in it, so migrations of different databases do not wait for each other.
      synchronization:
        mutexes:
          - name: "migrate-{{workflow.parameters.database}}"
      script:
        image: busybox
        command: [sh, -e]
        env:
          - {name: DATABASE, value: "{{workflow.parameters.database}}"}
          - {name: DURATION, value: "{{workflow.parameters.seconds}}"}
        source: |
          sleep "$DURATION"
          echo "migrated $DATABASE"
