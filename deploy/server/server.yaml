apiVersion: apps/v1
kind: Deployment
metadata:
  name: podreeve-server
  namespace: podreeve
  labels: {app.kubernetes.io/name: podreeve-server}
spec:
  # Any number may share a PostgreSQL or MySQL database.
  replicas: 1
  # Not the controller's label, so that nothing which selects the controller picks these pods.
  selector:
    matchLabels: {app.kubernetes.io/name: podreeve-server}
  template:
    metadata:
      labels: {app.kubernetes.io/name: podreeve-server}
    spec:
      serviceAccountName: podreeve-server
      enableServiceLinks: false
      nodeSelector: {kubernetes.io/os: linux}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: podreeve-server}
      # No runAsUser: the image names a user, and OpenShift assigns another.
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: server
          image: podreeve:0.1.0
          command: [/podreeve, server]
          args:
            - --listen=0.0.0.0:2746
            - --auth-mode=client
            - --secure=true
            - --base-href=/
            - --keep-log-lines=0
          env:
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            # With an arena for each thread, glibc cannot reuse what one large workflow has freed for the next.
            - {name: MALLOC_ARENA_MAX, value: "1"}
            # A URL holds a password. Without one, the server reads `persistence` in the ConfigMap.
            - name: PODREEVE_DATABASE
              valueFrom:
                secretKeyRef: {name: podreeve-database, key: url, optional: true}
          ports:
            - {name: web, containerPort: 2746}
          readinessProbe:
            httpGet: {path: /healthz, port: web, scheme: HTTPS}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: web, scheme: HTTPS}
            timeoutSeconds: 5
            failureThreshold: 6
          resources:
            requests: {cpu: 50m, memory: 64Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
---
apiVersion: v1
kind: Service
metadata:
  name: podreeve-server
  namespace: podreeve
  labels: {app.kubernetes.io/name: podreeve-server}
spec:
  selector: {app.kubernetes.io/name: podreeve-server}
  ports:
    - {name: web, port: 2746, targetPort: web}
