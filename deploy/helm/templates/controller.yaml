{{- /* deploy/base/controller.yaml gives the reasons. */ -}}
apiVersion: apps/v1
kind: Deployment
{{ include "podreeve.metadata" . }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {app.kubernetes.io/name: podreeve}
  template:
    metadata:
      labels: {app.kubernetes.io/name: podreeve}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      serviceAccountName: podreeve
      enableServiceLinks: false
      nodeSelector: {{ toJson .Values.nodeSelector }}
      {{- with .Values.tolerations }}
      tolerations: {{ toJson . }}
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ toJson . }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: podreeve}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: controller
          image: {{ include "podreeve.image" (list . "podreeve") }}
          command: [/podreeve, controller]
          env:
            - {name: PODREEVE_IMAGE, value: {{ include "podreeve.image" (list . "podreeve") }}}
            - {name: PODREEVE_EXECUTOR_IMAGE, value: {{ include "podreeve.image" (list . "podreeve-init") }}}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            {{- with .Values.managedNamespace }}
            - {name: PODREEVE_MANAGED_NAMESPACE, value: {{ quote . }}}
            {{- end }}
            {{- with .Values.argoNamespace }}
            - {name: PODREEVE_ARGO_NAMESPACE, value: {{ quote . }}}
            {{- end }}
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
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
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
---
apiVersion: v1
kind: Service
{{ include "podreeve.metadata" . }}
spec:
  ports:
    - {name: channel, port: 443, targetPort: 8443}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "podreeve.metadata" . }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: podreeve}
