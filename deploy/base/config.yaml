# The controller's settings, under Argo's keys. An edit takes effect with no restart.
# The controller does not start without this ConfigMap.
apiVersion: v1
kind: ConfigMap
metadata:
  name: podreeve
  namespace: podreeve
