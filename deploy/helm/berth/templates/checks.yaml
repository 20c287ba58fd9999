{{- /* Renders nothing. It refuses the combinations that the schema could refuse only with an obscure message. */ -}}
{{- $v := .Values -}}
{{- if $v.server.enabled -}}
  {{- if and (gt (int $v.server.replicas) 1) (not $v.server.postgres.urlSecret) -}}
    {{- fail "SQLite serves one replica: set server.replicas to 1, or name a PostgreSQL URL's Secret in server.postgres.urlSecret" -}}
  {{- end -}}
  {{- if and (not $v.server.postgres.urlSecret) (has "ReadWriteMany" (include "berth.accessModes" (list . $v.server.sqlite) | fromJsonArray)) -}}
    {{- fail "SQLite can be corrupted on a ReadWriteMany volume, which two nodes may mount at once: give server.sqlite a ReadWriteOnce claim, or use PostgreSQL. Move existing data with berth store backup and restore" -}}
  {{- end -}}
  {{- if or $v.external.server $v.external.url -}}
    {{- fail "external names another control plane: remove it, or set server.enabled to false" -}}
  {{- end -}}
  {{- if and $v.server.postgres.tlsSecret (not $v.server.postgres.urlSecret) -}}
    {{- fail "server.postgres.tlsSecret needs server.postgres.urlSecret" -}}
  {{- end -}}
  {{- if or (hasKey $v.policy.files "policy.yaml") (hasKey $v.policy.files "client-ca.crt") -}}
    {{- fail "policy.files cannot hold policy.yaml or client-ca.crt, which the chart writes" -}}
  {{- end -}}
  {{- if and $v.cluster.jwksFile (not (hasKey $v.policy.files $v.cluster.jwksFile)) -}}
    {{- fail "cluster.jwksFile must name one of policy.files" -}}
  {{- end -}}
  {{- range $v.policy.issuers -}}
    {{- if or (eq (toString .name) "cluster") (eq (toString .issuer) $v.cluster.issuer) -}}
      {{- fail "policy.issuers repeats this cluster's issuer; to trust another cluster of the same URL, put both clusters' keys in cluster.jwksFile" -}}
    {{- end -}}
  {{- end -}}
  {{- if not (regexMatch "^[a-z][-a-z0-9]*$" (include "berth.name" .)) -}}
    {{- fail "the release names a Service, so its name must start with a letter and have no dot" -}}
  {{- end -}}
{{- else -}}
  {{- if not (and $v.external.server $v.credentials.existingSecret) -}}
    {{- fail "with no server of its own, a release needs external.server, and that server's ca.crt in credentials.existingSecret" -}}
  {{- end -}}
  {{- if and $v.test.enabled (not $v.external.url) -}}
    {{- fail "helm test needs the external server's HTTP port: set external.url, or set test.enabled to false" -}}
  {{- end -}}
  {{- if has $v.cluster.name (list "" "default") -}}
    {{- fail "set cluster.name to one that is not default and that no other cluster of that server has, or their controllers would delete each other's workers" -}}
  {{- end -}}
  {{- if $v.serviceMonitor.enabled -}}
    {{- fail "serviceMonitor.enabled needs server.enabled, since only the server has metrics" -}}
  {{- end -}}
  {{- range $key, $value := $v.policy -}}
    {{- if $value -}}
      {{- fail (printf "policy.%s would have no effect: put it in the external server's policy" $key) -}}
    {{- end -}}
  {{- end -}}
  {{- if not $v.controller.enabled -}}
    {{- fail "there is nothing to install: set server.enabled or controller.enabled" -}}
  {{- end -}}
{{- end -}}

{{- if and $v.credentials.existingSecret $v.credentials.extraNames -}}
  {{- fail "credentials.extraNames cannot change the certificate in credentials.existingSecret" -}}
{{- end -}}
{{- if and $v.credentials.tokenHashes (not $v.credentials.existingSecret) -}}
  {{- fail "credentials.tokenHashes is only for credentials.existingSecret" -}}
{{- end -}}
{{- if has $v.cluster.audience (list $v.cluster.issuer $v.cluster.apiServer) -}}
  {{- fail "cluster.audience must be Berth's own, or the API server would accept the workers' tokens" -}}
{{- end -}}
{{- if and $v.pools (not $v.controller.enabled) -}}
  {{- fail "pools need controller.enabled, since nothing else creates their workers" -}}
{{- end -}}

{{- $seen := dict -}}
{{- $classes := get $v.server.flags "sandbox-classes" -}}
{{- range $pool := include "berth.pools" . | fromJsonArray -}}
  {{- if hasKey $seen .name -}}
    {{- fail (printf "pool %s is given twice" .name) -}}
  {{- end -}}
  {{- $_ := set $seen .name true -}}
  {{- $most := dig "autoscaling" "maxReplicas" 0 . | int -}}
  {{- if and $most (lt $most (int .replicas)) -}}
    {{- fail (printf "pool %s has an autoscaling.maxReplicas below its replicas, which are its minimum" .name) -}}
  {{- end -}}
  {{- if not (and (dig "limits" "cpu" "" .resources) (dig "limits" "memory" "" .resources)) -}}
    {{- fail (printf "pool %s needs resources.limits.cpu and memory, or each worker would offer its whole node" .name) -}}
  {{- end -}}
  {{- $store := .snapshotStore | default dict -}}
  {{- if and $store.secret (not $store.url) -}}
    {{- fail (printf "pool %s has a snapshotStore.secret, and so needs a snapshotStore.url" .name) -}}
  {{- end -}}
  {{- if and (not $store.url) (gt (max .replicas $most) 1) (has "ReadWriteOncePod" (include "berth.accessModes" (list $ .snapshots) | fromJsonArray)) -}}
    {{- fail (printf "the workers of pool %s cannot share a ReadWriteOncePod volume" .name) -}}
  {{- end -}}
  {{- if and .registrySecret (eq .driver "process") -}}
    {{- fail (printf "pool %s has the process driver, which pulls no image: remove its registrySecret" .name) -}}
  {{- end -}}
  {{- if and $classes (not (has .driver (splitList "," $classes))) -}}
    {{- fail (printf "pool %s has the driver %s, which server.flags.sandbox-classes leaves out" .name .driver) -}}
  {{- end -}}
  {{- range list "ate.dev/worker-pool" "berth.dev/cluster" "app.kubernetes.io/name" "app.kubernetes.io/instance" "app.kubernetes.io/component" -}}
    {{- if hasKey $pool.labels . -}}
      {{- fail (printf "pool %s cannot set the label %s, which the chart sets" $pool.name .) -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
