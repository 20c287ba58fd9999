{{- /*
An uninstall stops the controller before the worker pods are gone, so an external server would keep their workers.
These hooks bring the controller back until it has deleted them. The account has the controller's name, which is
the one that the server's policy binds.
*/}}
{{- if not .Values.server.enabled }}
{{- $name := printf "%s-cleanup" (include "berth.name" .) }}
{{- $part := list . "cleanup" }}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed" }}
{{- include "berth.controllerAccess" (list . "cleanup" $hook) }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name | trunc 63 | trimSuffix "-" }}
  {{- include "berth.metadata" $part | nindent 2 }}
  annotations: {{- toYaml (merge (dict "helm.sh/hook-weight" "1") $hook) | nindent 4 }}
spec:
  # The worker pods' time to stop, and two minutes to start this pod and reach the server.
  activeDeadlineSeconds: {{ add (include "berth.workerGraceSeconds" .) 120 }}
  template:
    metadata:
      labels: {{- include "berth.selector" $part | nindent 8 }}
    spec:
      restartPolicy: OnFailure
      {{- include "berth.controllerPod" (list . "--until-empty" "--resync=2s") | nindent 6 }}
{{- end }}
