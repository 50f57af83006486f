# It has a namespace of its own, since the controller's allows no hostPath volume.
apiVersion: v1
kind: Namespace
metadata:
  name: podreeve-installer
  labels:
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: podreeve-installer
  namespace: podreeve-installer
spec:
  template:
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: [{operator: Exists}]
      securityContext:
        seccompProfile: {type: RuntimeDefault}
      # The file is replaced in one step, and pods that are running keep the one that they mounted.
      initContainers:
        - name: install
          image: podreeve-init:0.1.0
          command: [/podreeve-init, install, /host]
          volumeMounts: [{name: host, mountPath: /host}]
          # No CPU: a request of any size would keep out a step that asks for the whole node.
          resources: &resources
            requests: {memory: 8Mi}
            limits: {memory: 32Mi}
          securityContext:
            runAsUser: 0
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      containers:
        - name: stay
          image: registry.k8s.io/pause:3.10
          resources: *resources
          securityContext:
            runAsUser: 65532
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      volumes:
        - name: host
          hostPath: {path: /var/lib/podreeve, type: DirectoryOrCreate}
