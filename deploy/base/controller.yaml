apiVersion: apps/v1
kind: Deployment
metadata:
  name: podreeve
  namespace: podreeve
spec:
  # Both are Ready. The holder of the Lease `podreeve` works, and the other stands by.
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: podreeve}
  template:
    metadata:
      labels: {app.kubernetes.io/name: podreeve}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8080"}
    spec:
      serviceAccountName: podreeve
      enableServiceLinks: false
      nodeSelector: {kubernetes.io/os: linux}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: podreeve}
      # No runAsUser: the image names a user, and OpenShift assigns another.
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: controller
          image: podreeve:0.1.0
          command: [/podreeve, controller]
          env:
            - {name: PODREEVE_IMAGE, value: "podreeve:0.1.0"}
            - {name: PODREEVE_EXECUTOR_IMAGE, value: "podreeve-init:0.1.0"}
            # With an arena for each thread, glibc cannot reuse what one costly workflow has freed for the next.
            - {name: MALLOC_ARENA_MAX, value: "1"}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
          ports:
            - {name: channel, containerPort: 8443}
            - {name: health, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
            failureThreshold: 6
          # No CPU limit: a throttled leader would be late to renew its Lease.
          resources:
            requests: {cpu: 100m, memory: 128Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
---
# Where executors report. It has no selector: the leader puts its own address in the EndpointSlice.
apiVersion: v1
kind: Service
metadata:
  name: podreeve
  namespace: podreeve
spec:
  ports:
    - {name: channel, port: 443, targetPort: 8443}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: podreeve
  namespace: podreeve
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: podreeve}
