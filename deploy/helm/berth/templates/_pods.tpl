{{/* What every pod's spec has. Takes (list $ PLACEMENT). */}}
{{- define "berth.pod" -}}
# Otherwise a Service named berth-* would set BERTH_* variables, which is where Berth reads its settings.
enableServiceLinks: false
{{- with (first .).Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- with (last .).nodeSelector }}
nodeSelector: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with (last .).tolerations }}
tolerations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* A cluster whose server is elsewhere may have no control nodes. */}}
{{- define "berth.clientPod" -}}
{{- include "berth.pod" (list . (ternary .Values.placement.control .Values.placement.compute .Values.server.enabled)) -}}
{{- end }}

{{/* Takes (list $ REPOSITORY). */}}
{{- define "berth.image" -}}
{{- $ := first . -}}
image: {{ printf "%s:%s" (last .) ($.Values.image.tag | default $.Chart.AppVersion) | quote }}
imagePullPolicy: {{ $.Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
{{- end }}

{{/* With berth.restrictedContainer, this meets the `restricted` Pod Security level. */}}
{{- define "berth.restrictedPod" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: 1000
  runAsGroup: 1000
  fsGroup: 1000
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: { type: RuntimeDefault }
{{- end }}

{{- define "berth.restrictedContainer" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end }}

{{/* A volume with only the named keys of the release's Secret. Takes (list $ KEY...). */}}
{{- define "berth.secretVolume" -}}
- name: credentials
  secret:
    secretName: {{ include "berth.secret" (first .) | quote }}
    defaultMode: 0440
    items:
      {{- range rest . }}
      - { key: {{ . }}, path: {{ . }} }
      {{- end }}
{{- end }}

{{/* A token that names its pod, lasts an hour, and has an audience that the API server refuses. */}}
{{- define "berth.identityVolume" -}}
- name: identity
  projected:
    defaultMode: 0440
    sources:
      - serviceAccountToken:
          path: token
          audience: {{ quote .Values.cluster.audience }}
          expirationSeconds: 3600
{{- end }}

{{- define "berth.identityArgs" -}}
- {{ printf "--server=%s" (include "berth.server" .) | quote }}
- --ca=/etc/berth/credentials/ca.crt
- --token-file=/etc/berth/identity/token
{{- end }}

{{- define "berth.identityMounts" -}}
- { name: credentials, mountPath: /etc/berth/credentials, readOnly: true }
- { name: identity, mountPath: /etc/berth/identity, readOnly: true }
{{- end }}

{{/* Takes (list $ COMPONENT NAME CLAIM). */}}
{{- define "berth.claim" -}}
{{- $claim := last . -}}
{{- if not $claim.existingClaim }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ index . 2 | quote }}
  {{- include "berth.metadata" (slice . 0 2) | nindent 2 }}
  annotations:
    # The data outlives `helm uninstall`.
    helm.sh/resource-policy: keep
spec:
  accessModes: [{{ $claim.accessMode }}]
  {{- with $claim.storageClassName }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: { storage: {{ quote $claim.size }} }
{{- end }}
{{- end }}

{{/* A claim's access modes as a JSON array: those of an existing one, if Helm can read it. Takes (list $ CLAIM). */}}
{{- define "berth.accessModes" -}}
{{- $found := dict }}
{{- if (last .).existingClaim }}
{{- $found = lookup "v1" "PersistentVolumeClaim" (first .).Release.Namespace (last .).existingClaim }}
{{- end }}
{{- dig "spec" "accessModes" (list (last .).accessMode) $found | toJson }}
{{- end }}

{{/* A stopping agent finishes its saves, which may take the server's --operation-timeout. That is 120 s by default. */}}
{{- define "berth.workerGraceSeconds" -}}
{{- $timeout := get .Values.server.flags "operation-timeout" | default "120s" }}
{{- $unitMs := get (dict "ms" 1 "s" 1000 "m" 60000 "h" 3600000) (regexFind "[a-z]+" $timeout) }}
{{- max 120 (div (mul (regexFind "[0-9]+" $timeout | atoi) $unitMs) 1000) }}
{{- end }}

{{/* Entries of a container's env. */}}
{{- define "berth.tracingEnv" -}}
{{- $tracing := .Values.tracing | default dict }}
{{- range $name, $value := $tracing.env }}
- { name: {{ quote $name }}, value: {{ quote $value }} }
{{- end }}
{{- with $tracing.headersSecret }}
- name: OTEL_EXPORTER_OTLP_HEADERS
  valueFrom: { secretKeyRef: { name: {{ quote . }}, key: headers } }
{{- end }}
{{- end }}
