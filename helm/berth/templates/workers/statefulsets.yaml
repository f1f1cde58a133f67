{{- range $name, $pool := include "berth.pools" . | fromJson }}
{{- $devices := "cpu" }}
{{- $resources := $pool.resources | default dict | deepCopy }}
{{- if $pool.gpus }}
  {{- /* Named, so that a worker that cannot use its cards fails instead of offering its CPU. */}}
  {{- $devices = "cuda" }}
  {{- $resources = merge (dict "limits" (dict $pool.gpuResource $pool.gpus)) $resources }}
{{- end }}
{{- /* A size that is given in Kubernetes' own words stands in for `storage`. */}}
{{- $storage := required "set poolDefaults.storage, or upgrade with --reset-then-reuse-values" $pool.storage }}
{{- $limit := get ($resources.limits | default dict) "ephemeral-storage" }}
{{- $storage = coalesce (get ($resources.requests | default dict) "ephemeral-storage") $limit $storage }}
{{- $ephemeral := $storage }}
{{- $claim := $pool.volumeClaim }}
{{- if $claim }}
  {{- $claim = merge (deepCopy $claim) (dict "accessModes" (list "ReadWriteOnce") "resources" (dict "requests" (dict "storage" $pool.storage))) }}
  {{- $storage = $claim.resources.requests.storage }}
  {{- /* For the log and /tmp. */}}
  {{- $ephemeral = $limit | default "1Gi" }}
{{- end }}
{{- $resources = merge $resources (dict "requests" (dict "ephemeral-storage" $ephemeral)) }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "berth.statefulSetName" (list $ (print "worker-" $name)) }}
  labels: {{- include "berth.labels" $ | nindent 4 }}
spec:
  replicas: {{ $pool.replicas }}
  serviceName: {{ include "berth.fullname" $ }}-workers
  podManagementPolicy: Parallel
  # A job on several workers then halts once, and not once for each. See also replacement.yaml.
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 100%}
  selector:
    matchLabels:
      {{- include "berth.selector" $ | nindent 6 }}
      app.kubernetes.io/component: worker
      berth/pool: {{ quote $name }}
  template:
    metadata:
      labels:
        {{- include "berth.selector" $ | nindent 8 }}
        app.kubernetes.io/component: worker
        berth/pool: {{ quote $name }}
        {{- with $pool.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      annotations:
        checksum/credentials: {{ include "berth.credentialsChecksum" (list $ (list "ca.crt" "worker.token")) }}
        {{- with $pool.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      {{- include "berth.podSpec" (list $ $pool) | nindent 6 }}
      terminationGracePeriodSeconds: {{ add $pool.stopSeconds 15 }}
      containers:
        - name: worker
          image: {{ include "berth.poolImage" (list $ $pool) | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          args:
            - worker
            - --pool={{ $name }}
            - {{ print "--devices=" ($pool.devices | default $devices) | quote }}
            - --metrics-listen=:9411
            - --log-format={{ $.Values.logFormat }}
            - --state-dir=/var/lib/berth/worker
            - --stop-timeout={{ int $pool.stopSeconds }}s
            {{- if not (join " " $pool.extraArgs | regexMatch "--cache[-_]size") }}
            - --cache-size={{ div (include "berth.bytes" $storage) 2 }}
            {{- end }}
            {{- if not $.Values.tls.enabled }}
            - --insecure
            {{- end }}
            {{- with $pool.extraArgs }}{{ toYaml . | nindent 12 }}{{ end }}
          env:
            - {name: HOME, value: /var/lib/berth}
            {{- include "berth.clientEnv" $ | nindent 12 }}
            {{- with $pool.env }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: metrics, containerPort: 9411}
          {{- include "berth.probes" $ | nindent 10 }}
          resources: {{- toYaml $resources | nindent 12 }}
          securityContext: {{- toYaml $.Values.securityContext | nindent 12 }}
          volumeMounts:
            - {name: state, mountPath: /var/lib/berth}
            - {name: credentials, mountPath: /etc/berth, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            - {name: shm, mountPath: /dev/shm}
      volumes:
        {{- if not $claim }}
        - {name: state, emptyDir: {}}
        {{- end }}
        {{- include "berth.clientCredentials" (list $ "worker") | nindent 8 }}
        - {name: tmp, emptyDir: {}}
        - {name: shm, emptyDir: {medium: Memory, sizeLimit: {{ $pool.sharedMemory }}}}
  {{- with $claim }}
  volumeClaimTemplates:
    - metadata: {name: state}
      spec: {{- toYaml . | nindent 8 }}
  {{- end }}
{{- end }}
