# Lets the controller read a pod's pull secrets, to look up the entrypoint of a private image.
#
# That is read access to any Secret whose name is known. It is not needed if each container of a
# private image has a `command`, or its image is under `images` in the ConfigMap.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
# Each has its label written out, since a component's `labels` would change every other object too.
resources: [rbac.yaml]
