{{- /* The Secret and the policy share a file, so that both see the same random tokens. */ -}}
{{- if .Values.server.enabled }}
{{- $name := include "berth.name" . }}
{{- $secret := include "berth.secret" . }}
{{- $found := lookup "v1" "Secret" .Release.Namespace $secret }}
{{- $data := dig "data" dict $found }}

{{- if not .Values.credentials.existingSecret }}
{{- $host := include "berth.host" . }}
{{- $names := concat (list $host (printf "%s.cluster.local" $host) (trimSuffix ".svc" $host) $name "localhost") .Values.credentials.extraNames }}
{{- /* Nothing renews these certificates but an upgrade that changes their names. */}}
{{- $days := 3650 }}
{{- if or (ne (join "," $names) (dig "metadata" "annotations" "berth.dev/names" "" $found)) (not (get $data "tls.key")) }}
  {{- $ca := dict }}
  {{- if get $data "ca.key" }}
    {{- $ca = buildCustomCert (get $data "ca.crt") (get $data "ca.key") }}
  {{- else }}
    {{- $ca = genCA (printf "%s-ca" $name) $days }}
  {{- end }}
  {{- /* A client that dials an address ignores the certificate's DNS names. */}}
  {{- $addresses := list "127.0.0.1" "::1" }}
  {{- $dnsNames := list }}
  {{- range $names }}
    {{- if regexMatch "^[0-9.]+$|:" . }}
      {{- $addresses = append $addresses . }}
    {{- else }}
      {{- $dnsNames = append $dnsNames . }}
    {{- end }}
  {{- end }}
  {{- $pair := genSignedCert $name $addresses $dnsNames $days $ca }}
  {{- range $key, $pem := dict "ca.crt" $ca.Cert "ca.key" $ca.Key "tls.crt" $pair.Cert "tls.key" $pair.Key }}
    {{- $_ := set $data $key (b64enc $pem) }}
  {{- end }}
{{- end }}
{{- range list "admin.token" "probe.token" }}
  {{- $_ := set $data . (get $data . | default (randAlphaNum 43 | b64enc)) }}
{{- end }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ quote $secret }}
  {{- include "berth.metadata" (list . "server") | nindent 2 }}
  annotations:
    berth.dev/names: {{ join "," $names | quote }}
data: {{- pick $data "ca.crt" "ca.key" "tls.crt" "tls.key" "admin.token" "probe.token" | toYaml | nindent 2 }}
{{- else if $found }}
  {{- range list "ca.crt" "tls.crt" "tls.key" }}
    {{- if not (get $data .) }}
      {{- fail (printf "the Secret %s has no key %s" $secret .) }}
    {{- end }}
  {{- end }}
{{- end }}

{{- $tokens := list }}
{{- $admins := list }}
{{- /* The probe is an admin because /admin/healthz takes no lesser role. */}}
{{- range ternary (list "admin" "probe") (list "admin") .Values.test.enabled }}
  {{- $token := get $data (printf "%s.token" .) | b64dec | trim }}
  {{- $hash := ternary (sha256sum $token) (get $.Values.credentials.tokenHashes .) (ne $token "") }}
  {{- if not $hash }}
    {{- fail (printf "cannot read %s.token from the Secret %s: create it first, or give credentials.tokenHashes.%s" . $secret .) }}
  {{- end }}
  {{- $tokens = append $tokens (dict "name" . "sha256" $hash) }}
  {{- $admins = append $admins (printf "token:%s" .) }}
{{- end }}

{{- $bindings := list (dict "role" "admin" "subjects" $admins) }}
{{- $account := printf "jwt:cluster:system:serviceaccount:%s:%s" .Release.Namespace $name }}
{{- if .Values.controller.enabled }}
  {{- $bindings = append $bindings (dict "role" "controller" "subjects" (list (printf "%s-controller" $account))) }}
{{- end }}
{{- if include "berth.autoscaledPools" . | fromJsonArray }}
  {{- $bindings = append $bindings (dict "role" "controller" "subjects" (list (printf "%s-autoscaler" $account))) }}
{{- end }}
{{- /* With no `create` grant, an agent can act only for the worker that the controller made for its pod. */}}
{{- if .Values.pools }}
  {{- $bindings = append $bindings (dict "role" "agent" "subjects" (list (printf "%s-worker" $account))) }}
{{- end }}
{{- $own := "/var/run/secrets/kubernetes.io/serviceaccount" }}
{{- $issuer := dict
  "jwks_uri" (printf "%s/openid/v1/jwks" .Values.cluster.apiServer)
  "ca_file" (printf "%s/ca.crt" $own)
  "token_file" (printf "%s/token" $own)
}}
{{- with .Values.cluster.jwksFile }}
  {{- $issuer = dict "jwks_file" . }}
{{- end }}
{{- $issuer = merge $issuer (dict "name" "cluster" "issuer" .Values.cluster.issuer "audience" .Values.cluster.audience) }}
{{- $policy := dict
  "tokens" (concat $tokens .Values.policy.tokens)
  "issuers" (prepend .Values.policy.issuers $issuer)
  "bindings" (concat $bindings .Values.policy.bindings)
  "limits" .Values.policy.limits
}}
{{- $files := merge (dict "policy.yaml" (toYaml $policy)) .Values.policy.files }}
{{- with .Values.policy.clientCa }}
  {{- $_ := set $files "client-ca.crt" . }}
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-policy
  {{- include "berth.metadata" (list . "server") | nindent 2 }}
data: {{- toYaml $files | nindent 2 }}
{{- end }}
