# Adds `podreeve server`, which archives finished workflows, and serves the API and the web UI.
#
# Add it in an overlay of ../base, or in ../single-namespace. In the base itself, the labels there would make it pass
# for the controller.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
# Each has its label written out, since a component's `labels` would change every other object too.
resources: [rbac.yaml, server.yaml]
