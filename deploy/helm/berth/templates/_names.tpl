{{/* Helm allows a release 53 characters, so this fits a Service's 63. */}}
{{- define "berth.name" -}}
{{- if contains "berth" .Release.Name }}{{ .Release.Name }}{{ else }}{{ .Release.Name }}-berth{{ end -}}
{{- end }}

{{- define "berth.secret" -}}
{{- .Values.credentials.existingSecret | default (printf "%s-credentials" (include "berth.name" .)) -}}
{{- end }}

{{/* Without the cluster's domain, which the pods' search path supplies. */}}
{{- define "berth.host" -}}
{{- include "berth.name" . }}.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "berth.server" -}}
{{- .Values.external.server | default (printf "%s:7480" (include "berth.host" .)) -}}
{{- end }}

{{/* These take (list $ COMPONENT). */}}
{{- define "berth.selector" -}}
app.kubernetes.io/name: berth
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "berth.metadata" -}}
{{- $ := first . -}}
namespace: {{ $.Release.Namespace | quote }}
labels:
  {{- include "berth.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ $.Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ $.Release.Service }}
{{- end }}

{{/* The pools with their defaults filled in, as a JSON array. */}}
{{- define "berth.pools" -}}
{{- $pools := list -}}
{{- range .Values.pools -}}
{{- $pools = append $pools (mergeOverwrite (deepCopy $.Values.poolDefaults) .) -}}
{{- end -}}
{{- toJson $pools -}}
{{- end }}

{{/* Those of them that have an autoscaler. */}}
{{- define "berth.autoscaledPools" -}}
{{- $pools := list -}}
{{- range include "berth.pools" . | fromJsonArray -}}
{{- if dig "autoscaling" "maxReplicas" 0 . -}}
{{- $pools = append $pools . -}}
{{- end -}}
{{- end -}}
{{- toJson $pools -}}
{{- end }}
