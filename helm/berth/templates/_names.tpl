{{- define "berth.fullname" -}}
{{- $release := .Release.Name -}}
{{- .Values.fullnameOverride | default (contains "berth" $release | ternary $release (print $release "-berth")) -}}
{{- end }}

{{/*
Takes (list $ SUFFIX). A StatefulSet with a longer name is accepted, and then can make no pods.
*/}}
{{- define "berth.statefulSetName" -}}
{{- $name := printf "%s-%s" (include "berth.fullname" (first .)) (last .) -}}
{{- if gt (len $name) 52 -}}
{{- fail (printf "the name %s has over 52 characters: shorten the release's or the pool's name, or set fullnameOverride" $name) -}}
{{- end -}}
{{- $name -}}
{{- end }}

{{- define "berth.serverHost" -}}
{{ include "berth.fullname" . }}.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "berth.tlsSecret" -}}
{{ .Values.tls.existingSecret | default (print (include "berth.fullname" .) "-tls") }}
{{- end }}

{{- define "berth.tokensSecret" -}}
{{ .Values.auth.existingSecret | default (print (include "berth.fullname" .) "-tokens") }}
{{- end }}

{{- define "berth.serverClaim" -}}
{{ .Values.server.persistence.existingClaim | default (print (include "berth.fullname" .) "-server") }}
{{- end }}

{{/* Takes (list $ FLAVOUR), which is cpu, cuda12 or cuda13. */}}
{{- define "berth.image" -}}
{{- $ := first . -}}
{{ $.Values.image.repository }}:{{ $.Values.image.version | default $.Chart.AppVersion }}-{{ last . }}
{{- end }}

{{/* Takes (list $ POOL). */}}
{{- define "berth.poolImage" -}}
{{- $pool := last . -}}
{{- $flavour := empty $pool.gpus | ternary "cpu" (print "cuda" $pool.cuda) -}}
{{ $pool.image | default (include "berth.image" (list (first .) $flavour)) }}
{{- end }}

{{- define "berth.selector" -}}
app.kubernetes.io/name: berth
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "berth.labels" -}}
{{ include "berth.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}
