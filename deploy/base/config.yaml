# The controller's settings, under Argo's keys. An edit takes effect with no restart.
apiVersion: v1
kind: ConfigMap
metadata:
  name: podreeve
  namespace: podreeve
