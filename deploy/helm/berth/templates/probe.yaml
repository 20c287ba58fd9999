{{- if .Values.test.enabled }}
apiVersion: v1
kind: Pod
metadata:
  name: {{ include "berth.name" . }}-probe
  {{- include "berth.metadata" (list . "probe") | nindent 2 }}
  annotations:
    helm.sh/hook: test
    # It stays until the next test, so that its log can be read.
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  restartPolicy: Never
  # It has no credential for the API server.
  automountServiceAccountToken: false
  {{- include "berth.clientPod" . | nindent 2 }}
  {{- include "berth.restrictedPod" . | nindent 2 }}
  containers:
    - name: probe
      {{- include "berth.image" (list . .Values.image.repository) | nindent 6 }}
      {{- include "berth.restrictedContainer" . | nindent 6 }}
      args:
        - probe
        - {{ printf "--url=%s" (.Values.external.url | default (printf "https://%s:7481" (include "berth.host" .))) | quote }}
        - {{ printf "--server=%s" (include "berth.server" .) | quote }}
        - --ca=/etc/berth/credentials/ca.crt
        - --token-file=/etc/berth/credentials/probe.token
        - {{ printf "--timeout=%s" .Values.test.timeout | quote }}
        {{- range include "berth.pools" . | fromJsonArray }}
        {{- if .replicas }}
        - {{ printf "--pool=%s/%s" $.Release.Namespace .name | quote }}
        {{- end }}
        {{- end }}
      resources: {{- toYaml .Values.test.resources | nindent 8 }}
      volumeMounts:
        - { name: credentials, mountPath: /etc/berth/credentials, readOnly: true }
  volumes:
    {{- include "berth.secretVolume" (list . "ca.crt" "probe.token") | nindent 4 }}
{{- end }}
