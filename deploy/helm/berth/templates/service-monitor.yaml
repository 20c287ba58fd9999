{{- if .Values.serviceMonitor.enabled }}
{{- $metadata := include "berth.metadata" (list . "server") | fromYaml }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "berth.name" . }}
  {{- merge $metadata (dict "labels" .Values.serviceMonitor.labels) | toYaml | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "berth.selector" (list . "server") | nindent 6 }}
  endpoints:
    - port: https
      scheme: https
      interval: {{ quote .Values.serviceMonitor.interval }}
      tlsConfig:
        serverName: {{ include "berth.host" . }}
        ca:
          secret: { name: {{ include "berth.secret" . | quote }}, key: ca.crt }
{{- end }}
