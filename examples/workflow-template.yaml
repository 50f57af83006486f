# A WorkflowTemplate that one team maintains and others call, as template-ref.yaml does. It can also run by itself.
# Install it:  kubectl apply -f examples/workflow-template.yaml
# Run it:      podreeve submit --from workflowtemplate/images -p service=billing --log
# Run it here: podreeve run examples/workflow-template.yaml -p service=billing
apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata:
  name: images
spec:
  entrypoint: build
  # These arguments apply only when the WorkflowTemplate runs by itself. A `templateRef` passes its own.
  arguments:
    parameters:
      - name: service
        value: web
  templates:
    - name: build
      inputs:
        parameters:
          - name: service
          - {name: tag, default: latest}
      outputs:
        parameters:
          - name: image
            valueFrom: {path: /tmp/image}
      retryStrategy:
        limit: 2
        retryPolicy: OnTransientError
      script:
        image: busybox
        command: [sh, -e]
        env:
          - name: IMAGE
            value: "registry.example.com/{{inputs.parameters.service}}:{{inputs.parameters.tag}}"
        source: |
          echo "built $IMAGE"
          echo "$IMAGE" > /tmp/image
