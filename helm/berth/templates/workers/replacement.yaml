{{- /*
A worker serves only a server of its own version, and a StatefulSet replaces its pods one by one
wherever the feature gate MaxUnavailableStatefulSet is off. So a pool whose image changes is deleted
before the upgrade, which then makes it anew. Helm deletes whatever has a hook's name, so that takes
no pod and no rights. The hook itself is empty. Volume claims stay.
*/}}
{{- range $name, $pool := include "berth.pools" . | fromJson }}
{{- $set := include "berth.statefulSetName" (list $ (print "worker-" $name)) }}
{{- $image := include "berth.poolImage" (list $ $pool) }}
{{- $live := lookup "apps/v1" "StatefulSet" $.Release.Namespace $set }}
{{- if and $live (ne (first $live.spec.template.spec.containers).image $image) }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $set }}
  annotations:
    helm.sh/hook: pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    # Last, so that a hook that fails leaves the pool as it was.
    helm.sh/hook-weight: "1"
spec:
  replicas: 0
  serviceName: {{ include "berth.fullname" $ }}-workers
  selector:
    matchLabels: {berth/replaces: {{ $set }}}
  template:
    metadata:
      labels: {berth/replaces: {{ $set }}}
    spec:
      {{- include "berth.podSpec" (list $ dict) | nindent 6 }}
      containers:
        - name: worker
          image: {{ quote $image }}
          securityContext: {{- toYaml $.Values.securityContext | nindent 12 }}
{{- end }}
{{- end }}
