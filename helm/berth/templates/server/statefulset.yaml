{{- $server := .Values.server }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ include "berth.statefulSetName" (list $ "server") }}
  labels: {{- include "berth.labels" . | nindent 4 }}
spec:
  replicas: 1
  serviceName: {{ include "berth.fullname" . }}-server
  # With OrderedReady, a pod that cannot start would hold up the upgrade that mends it.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "berth.selector" . | nindent 6 }}
      app.kubernetes.io/component: server
  template:
    metadata:
      labels:
        {{- include "berth.selector" . | nindent 8 }}
        app.kubernetes.io/component: server
        {{- with $server.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      annotations:
        checksum/credentials: {{ include "berth.credentialsChecksum" (list $ (list "tls.crt" "tokens.txt" "edition")) }}
        {{- with $server.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      {{- include "berth.podSpec" (list $ $server) | nindent 6 }}
      containers:
        - name: server
          image: {{ include "berth.image" (list $ "cpu") | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - server
            - --listen=:7411
            - --metrics-listen=:9411
            - --log-format={{ .Values.logFormat }}
            - --state-dir=/var/lib/berth/server
            {{- if .Values.tls.enabled }}
            - --tls-cert=/etc/berth/tls.crt
            - --tls-key=/etc/berth/tls.key
            {{- end }}
            {{- if .Values.auth.enabled }}
            - --tokens-file=/etc/berth/tokens.txt
            {{- end }}
            {{- if not (and .Values.tls.enabled .Values.auth.enabled) }}
            - --insecure
            {{- end }}
            {{- if .Values.monitoring.metricsNames }}
            - --metrics-names
            {{- end }}
            {{- with $server.extraArgs }}{{ toYaml . | nindent 12 }}{{ end }}
          env:
            - {name: HOME, value: /var/lib/berth}
            {{- with $server.env }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: api, containerPort: 7411}
            - {name: metrics, containerPort: 9411}
          {{- include "berth.probes" . | nindent 10 }}
          resources: {{- toYaml $server.resources | nindent 12 }}
          securityContext: {{- toYaml .Values.securityContext | nindent 12 }}
          volumeMounts:
            - {name: state, mountPath: /var/lib/berth}
            - {name: credentials, mountPath: /etc/berth, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- if $server.backupVolume }}
            - {name: backup, mountPath: /backup}
            {{- end }}
      volumes:
        - name: state
          persistentVolumeClaim: {claimName: {{ include "berth.serverClaim" . | quote }}}
        - name: credentials
          projected:
            defaultMode: 0440
            sources:
              {{- if .Values.tls.enabled }}
              - secret:
                  name: {{ include "berth.tlsSecret" . | quote }}
                  items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]
              {{- end }}
              {{- if .Values.auth.enabled }}
              - secret:
                  name: {{ include "berth.tokensSecret" . | quote }}
                  items: [{key: tokens.txt, path: tokens.txt}]
              {{- end }}
        - {name: tmp, emptyDir: {}}
        {{- with $server.backupVolume }}
        - {{- merge (dict "name" "backup") . | toYaml | nindent 10 }}
        {{- end }}
