apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata: {name: lib}
spec:
  entrypoint: outer
  arguments:
    parameters: [{name: region, value: north}]
  templates:
    - {name: outer, steps: [[{name: a, template: inner}]]}
    - name: inner
      container: {image: "{{workflow.parameters.region}}"}  #~ error: not defined
      outputs: {parameters: [{name: id, globalName: id, value: 1}]}
    # Three objects reach this, and it is reported once.
    - {name: broken, container: {}}  #~ error: an image is required
---
apiVersion: argoproj.io/v1alpha1
kind: WorkflowTemplate
metadata: {name: lib, namespace: other}
spec:
  templates: [{name: only-here, suspend: {}}]
---
apiVersion: argoproj.io/v1alpha1
kind: ClusterWorkflowTemplate
metadata: {name: shared}
spec:
  templates: [{name: wait, suspend: {}}]
---
apiVersion: argoproj.io/v1alpha1
kind: ClusterWorkflowTemplate
metadata: {name: shared}  #~ error: a different ClusterWorkflowTemplate of the same name
spec: {}
---
apiVersion: argoproj.io/v1alpha1
kind: Workflow
spec:
  entrypoint: main
  hooks:
    exit: {templateRef: {name: elsewhere, template: notify}}  #~ warning: no WorkflowTemplate named
  templates:
    - name: main
      steps:
        - - {name: a, templateRef: {name: lib, template: outer}}
          - {name: b, templateRef: {name: lib, template: broken}}
          - {name: c, templateRef: {name: lib, template: iner}}  #~ error: did you mean `inner`?
          - {name: d, templateRef: {name: lbi, template: inner}}  #~ error: did you mean `lib`?
          - {name: e, templateRef: {name: shared, template: wait}}  #~ error: set `clusterScope: true`
          - {name: f, templateRef: {name: lib}}  #~ error: needs both
          - {name: g, template: main, templateRef: {name: lib, template: inner}}  #~ error: cannot have both
          - {name: h, templateRef: {name: lib, template: "{{workflow.name}}"}}
        - - {name: i, template: main, when: "{{steps.h.outputs.parameters.any}} == 1"}
---
apiVersion: argoproj.io/v1alpha1
kind: Workflow
spec:
  workflowTemplateRef: {name: lib}
  onExit: tidy  #~ error: no template named `tidy`
---
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata: {namespace: other}
spec:
  workflowTemplateRef: {name: lib}
  entrypoint: only-here
---
apiVersion: argoproj.io/v1alpha1
kind: Workflow
spec:
  workflowTemplateRef: {name: lib}  #~ error: cannot have templates of its own
  templates: [{name: wait, suspend: {}}]
