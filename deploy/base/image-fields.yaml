# Makes kustomize's `images` rewrite the variables that name the images of a step's pod, too.
images:
  - kind: Deployment
    path: spec/template/spec/containers[]/env[]/value
