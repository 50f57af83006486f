{{- /* deploy/server/server.yaml gives the reasons. */ -}}
{{- if (.Values.server).enabled }}
{{- $server := .Values.server }}
{{- $sqlite := $server.sqlite }}
{{- $probe := dict "path" "/healthz" "port" "web" "scheme" (ternary "HTTPS" "HTTP" $server.secure) }}
{{- $podSecurityContext := deepCopy .Values.podSecurityContext }}
{{- $volumes := $server.extraVolumes }}
{{- $mounts := $server.extraVolumeMounts }}
{{- if and $server.tlsSecretName (not $server.secure) }}
{{- fail "server.tlsSecretName needs server.secure=true" }}
{{- end }}
{{- if $sqlite.enabled }}
{{- if gt (int $server.replicas) 1 }}
{{- fail "server.sqlite needs server.replicas=1, because only one pod can use the file" }}
{{- end }}
{{- if $server.databaseSecret.name }}
{{- fail "server.sqlite and server.databaseSecret each name a database: set only one" }}
{{- end }}
{{- $claim := dict "claimName" ($sqlite.existingClaim | default "podreeve-server") }}
{{- $volumes = append $volumes (dict "name" "archive" "persistentVolumeClaim" $claim) }}
{{- $mounts = append $mounts (dict "name" "archive" "mountPath" "/archive") }}
{{- /* A new volume belongs to root. OpenShift assigns a group itself, and refuses any other. */}}
{{- if not (.Capabilities.APIVersions.Has "security.openshift.io/v1") }}
{{- $podSecurityContext = merge $podSecurityContext (dict "fsGroup" 65532) }}
{{- end }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
{{ include "podreeve.serverMetadata" . }}
spec:
  replicas: {{ $server.replicas }}
  {{- if $sqlite.enabled }}
  strategy: {type: Recreate}
  {{- end }}
  selector:
    matchLabels: {app.kubernetes.io/name: podreeve-server}
  template:
    metadata:
      labels: {{ merge (dict "app.kubernetes.io/name" "podreeve-server") $server.podLabels | toJson }}
      {{- with $server.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ quote $server.serviceAccount.name }}
      enableServiceLinks: false
      {{- range $key := list "nodeSelector" "affinity" "tolerations" "priorityClassName" }}
      {{- with get $server $key }}
      {{ $key }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- with $volumes }}
      volumes: {{ toJson . }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets: {{ toJson . }}
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: podreeve-server}
      securityContext: {{ toJson $podSecurityContext }}
      containers:
        - name: server
          image: {{ include "podreeve.image" (list . "podreeve") }}
          command: [/podreeve, server]
          args:
            - --listen=0.0.0.0:2746
            {{- range $server.authModes }}
            - --auth-mode={{ . }}
            {{- end }}
            - --secure={{ $server.secure }}
            - {{ print "--base-href=" $server.baseHref | quote }}
            - --keep-log-lines={{ int $server.keepLogLines }}
            {{- with $server.tlsSecretName }}
            - {{ print "--tls-certificate-secret-name=" . | quote }}
            {{- end }}
          env:
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            # With an arena for each thread, glibc cannot reuse what one large workflow has freed for the next.
            - {name: MALLOC_ARENA_MAX, value: "1"}
            {{- if $sqlite.enabled }}
            - {name: PODREEVE_DATABASE, value: "sqlite:/archive/podreeve.db"}
            # A large sort needs a temporary file, and no other folder is writable.
            - {name: SQLITE_TMPDIR, value: /archive}
            {{- else }}
            - name: PODREEVE_DATABASE
              valueFrom:
                secretKeyRef:
                  name: {{ $server.databaseSecret.name | default "podreeve-database" | quote }}
                  key: {{ quote $server.databaseSecret.key }}
                  optional: {{ empty $server.databaseSecret.name }}
            {{- end }}
            {{- with .Values.managedNamespace }}
            - {name: PODREEVE_MANAGED_NAMESPACE, value: {{ quote . }}}
            {{- end }}
            {{- range $server.env }}
            {{- if eq .name "PODREEVE_DATABASE" }}
            {{- fail "server.env cannot set PODREEVE_DATABASE: put the URL in a Secret, and name that in server.databaseSecret" }}
            {{- end }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: web, containerPort: 2746}
          readinessProbe:
            httpGet: {{ toJson $probe }}
            periodSeconds: 2
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {{ toJson $probe }}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{ toJson $server.resources }}
          securityContext: {{ toJson .Values.securityContext }}
          {{- with $mounts }}
          volumeMounts: {{ toJson . }}
          {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
---
apiVersion: v1
kind: Service
{{ include "podreeve.serverMetadata" . }}
spec:
  selector: {app.kubernetes.io/name: podreeve-server}
  ports:
    - {name: web, port: 2746, targetPort: web}
{{- if and $sqlite.enabled (not $sqlite.existingClaim) }}
---
apiVersion: v1
kind: PersistentVolumeClaim
{{ include "podreeve.serverMetadata" . }}
  # The archive may be the only record of a workflow, so an uninstall leaves it.
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes: [ReadWriteOnce]
  {{- with $sqlite.storageClassName }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ quote $sqlite.size }}}
{{- end }}
{{- end }}
