{{/*
The data of both Secrets, in base64, as one JSON object with `tls` and `tokens`. What the cluster
has is kept, and only what it lacks is made. That is random, so it is made once and remembered for
the other templates.
*/}}
{{- define "berth.credentials" -}}
{{- if not (hasKey $ "credentials") -}}
  {{- $tls := dict -}}
  {{- $tokens := dict -}}
  {{- if .Values.tls.enabled -}}
    {{- $tls = (lookup "v1" "Secret" .Release.Namespace (include "berth.tlsSecret" .)).data | default dict -}}
    {{- if .Values.tls.existingSecret -}}
      {{- include "berth.requireKeys" (list "tls" $tls (list "tls.crt" "tls.key" "ca.crt")) -}}
    {{- else -}}
      {{- $tls = include "berth.makeCertificates" (list $ $tls) | fromYaml -}}
    {{- end -}}
  {{- end -}}
  {{- if .Values.auth.enabled -}}
    {{- $tokens = (lookup "v1" "Secret" .Release.Namespace (include "berth.tokensSecret" .)).data | default dict -}}
    {{- if .Values.auth.existingSecret -}}
      {{- include "berth.requireKeys" (list "auth" $tokens (list "tokens.txt" "worker.token" "helm-test.token")) -}}
    {{- else -}}
      {{- $tokens = include "berth.makeTokens" (list $ $tokens) | fromYaml -}}
    {{- end -}}
  {{- end -}}
  {{- $_ := set $ "credentials" (dict "tls" $tls "tokens" $tokens) -}}
{{- end -}}
{{- toJson $.credentials -}}
{{- end }}

{{/* Takes (list SECTION DATA KEYS). A Secret that is absent may be yet to come, so it passes. */}}
{{- define "berth.requireKeys" -}}
{{- $data := index . 1 -}}
{{- range $key := last . -}}
  {{- if and $data (not (hasKey $data $key)) -}}
    {{- fail (printf "the Secret named by %s.existingSecret has no %s" (first $) $key) -}}
  {{- end -}}
{{- end -}}
{{- end }}

{{/*
Takes (list $ KEPT). When the server's names change it gets a new certificate from the same
authority, so that clients need no new file. No pod mounts the authority's key.
*/}}
{{- define "berth.makeCertificates" -}}
{{- $ := first . -}}
{{- $kept := last . -}}
{{- $service := include "berth.fullname" $ -}}
{{- $host := include "berth.serverHost" $ -}}
{{- $names := list $host (print $host ".cluster.local") (print $service "." $.Release.Namespace) $service "localhost" -}}
{{- $names = concat $names ($.Values.tls.extraNames | default list) -}}
{{- $addresses := concat (list "127.0.0.1" "::1") ($.Values.tls.extraAddresses | default list) -}}
{{- $covered := concat $names $addresses | join " " | b64enc -}}
{{- if eq (get $kept "names") $covered -}}
{{- toYaml $kept -}}
{{- else -}}
{{- $days := 3650 -}}
{{- $authority := dict -}}
{{- if hasKey $kept "ca.key" -}}
  {{- $authority = buildCustomCert (get $kept "ca.crt") (get $kept "ca.key") -}}
{{- else -}}
  {{- $authority = genCA "berth authority" $days -}}
{{- end -}}
{{- $server := genSignedCert "berth" $addresses $names $days $authority -}}
ca.crt: {{ b64enc $authority.Cert }}
ca.key: {{ b64enc $authority.Key }}
tls.crt: {{ b64enc $server.Cert }}
tls.key: {{ b64enc $server.Key }}
names: {{ $covered }}
{{- end -}}
{{- end }}

{{/*
Takes (list $ KEPT). `edition` is new whenever tokens.txt changes. A rollback gives the server's pod
an older checksum, which must not match when the tokens come to be what they then were.
*/}}
{{- define "berth.makeTokens" -}}
{{- $kept := last . -}}
{{- $roles := dict "worker" (dict "role" "worker") "helm-test" (dict "role" "user") -}}
{{- range $name, $role := (first .).Values.auth.users -}}
  {{- if hasKey $roles $name -}}
    {{- fail (printf "auth.users cannot have the name %s, which the chart itself uses" $name) -}}
  {{- else if $role -}}
    {{- $_ := set $roles $name (kindIs "map" $role | ternary $role (dict "role" $role)) -}}
  {{- end -}}
{{- end -}}
{{- $lines := "" -}}
{{- range $name, $role := $roles -}}
{{- $token := get $kept (print $name ".token") | b64dec | trim | default (randAlphaNum 48) -}}
{{- $priority := hasKey $role "maxPriority" | ternary (print " " (int $role.maxPriority)) "" -}}
{{- $lines = printf "%s%s %s %s%s\n" $lines $name $role.role $token $priority }}
{{ $name }}.token: {{ b64enc $token | quote }}
{{- end }}
tokens.txt: {{ b64enc $lines | quote }}
{{- $edition := eq (get $kept "tokens.txt") (b64enc $lines) | ternary (get $kept "edition") "" }}
edition: {{ $edition | default (randAlphaNum 16 | b64enc) | quote }}
{{- end }}

{{/*
Takes (list $ KEYS). berth reads its credentials only when it starts, so a pod is annotated with a
digest of those that it mounts, and is replaced when they change.
*/}}
{{- define "berth.credentialsChecksum" -}}
{{- $credentials := include "berth.credentials" (first .) | fromJson -}}
{{- $mounted := list -}}
{{- range $key := last . -}}
  {{- $mounted = concat $mounted (pluck $key $credentials.tls $credentials.tokens) -}}
{{- end -}}
{{- toJson $mounted | sha256sum | quote -}}
{{- end }}
