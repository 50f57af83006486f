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
      labels: {{ merge (dict "app.kubernetes.io/name" "podreeve") .Values.podLabels | toJson }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      serviceAccountName: {{ quote .Values.serviceAccount.name }}
      enableServiceLinks: false
      nodeSelector: {{ toJson .Values.nodeSelector }}
      {{- with .Values.affinity }}
      affinity: {{ toJson . }}
      {{- end }}
      {{- with .Values.extraVolumes }}
      volumes: {{ toJson . }}
      {{- end }}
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
      securityContext: {{ toJson .Values.podSecurityContext }}
      containers:
        - name: controller
          image: {{ include "podreeve.image" (list . "podreeve") }}
          command: [/podreeve, controller]
          env:
            - {name: PODREEVE_IMAGE, value: {{ include "podreeve.image" (list . "podreeve") }}}
            - {name: PODREEVE_EXECUTOR_IMAGE, value: {{ include "podreeve.image" (list . "podreeve-init") }}}
            # With an arena for each thread, glibc cannot reuse what one costly workflow has freed for the next.
            - {name: MALLOC_ARENA_MAX, value: "1"}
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
          securityContext: {{ toJson .Values.securityContext }}
          {{- with .Values.extraVolumeMounts }}
          volumeMounts: {{ toJson . }}
          {{- end }}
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
