{{- /*
The Secrets are hooks, so that they are no part of a revision: `helm rollback` would put back that
revision's tokens and keys, revoked ones included. Helm never removes a hook's object of its own
accord, so each is made once more on uninstalling, and then deleted.
*/}}
{{- $credentials := include "berth.credentials" . | fromJson }}
{{- range $hook, $deletion := dict "pre-install,pre-upgrade" "before-hook-creation" "post-delete" "before-hook-creation,hook-succeeded" }}
{{- range $name, $settings := dict "tls" $.Values.tls "tokens" $.Values.auth }}
{{- if and $settings.enabled (not $settings.existingSecret) }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ include (printf "berth.%sSecret" $name) $ }}
  labels: {{- include "berth.labels" $ | nindent 4 }}
  annotations:
    helm.sh/hook: {{ $hook }}
    helm.sh/hook-delete-policy: {{ $deletion }}
    # Or the upgrade of a release that has the Secret in its revision would delete it.
    helm.sh/resource-policy: keep
type: {{ eq $name "tls" | ternary "kubernetes.io/tls" "Opaque" }}
data: {{- get $credentials $name | toYaml | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}
