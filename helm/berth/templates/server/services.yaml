apiVersion: v1
kind: Service
metadata:
  name: {{ include "berth.fullname" . }}
  labels: {{- include "berth.labels" . | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  {{- if eq .Values.service.type "LoadBalancer" }}
  externalTrafficPolicy: {{ .Values.service.externalTrafficPolicy | default "Local" }}
  {{- with .Values.service.loadBalancerSourceRanges }}
  loadBalancerSourceRanges: {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- else if eq .Values.service.type "NodePort" }}
  externalTrafficPolicy: {{ .Values.service.externalTrafficPolicy | default "Cluster" }}
  {{- end }}
  selector:
    {{- include "berth.selector" . | nindent 4 }}
    app.kubernetes.io/component: server
  ports:
    - {name: api, port: {{ .Values.service.port }}, targetPort: api}
---
# The metrics have a Service of their own, so that exposing the API does not expose them.
apiVersion: v1
kind: Service
metadata:
  name: {{ include "berth.fullname" . }}-server
  labels: {{- include "berth.labels" . | nindent 4 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    {{- include "berth.selector" . | nindent 4 }}
    app.kubernetes.io/component: server
  ports:
    - {name: metrics, port: 9411, targetPort: metrics}
