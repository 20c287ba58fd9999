{{- if .Values.controller.enabled }}
{{- $name := printf "%s-controller" (include "berth.name" .) }}
{{- $part := list . "controller" }}
{{- include "berth.controllerAccess" (list . "controller" dict) }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
  {{- include "berth.metadata" $part | nindent 2 }}
spec:
  replicas: {{ int .Values.controller.replicas }}
  selector:
    matchLabels: {{- include "berth.selector" $part | nindent 6 }}
  template:
    metadata:
      labels: {{- include "berth.selector" $part | nindent 8 }}
    spec:
      {{- include "berth.controllerPod" (list .) | nindent 6 }}
{{- end }}
