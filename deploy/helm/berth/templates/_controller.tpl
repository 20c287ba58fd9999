{{/* The controller's account and its rights. Takes (list $ COMPONENT ANNOTATIONS). */}}
{{- define "berth.controllerAccess" -}}
{{- $ := first . }}
{{- $account := printf "%s-controller" (include "berth.name" $) }}
{{- $role := printf "%s-%s" (include "berth.name" $) (index . 1) }}
{{- $metadata := include "berth.metadata" (slice . 0 2) }}
{{- with last . }}
{{- $metadata = printf "%s\n%s" $metadata (toYaml (dict "annotations" .)) }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $account }}
  {{- $metadata | nindent 2 }}
---
# It reads the pods of this namespace, and can do nothing else.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $role }}
  {{- $metadata | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $role }}
  {{- $metadata | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $role }} }
subjects:
  - { kind: ServiceAccount, name: {{ $account }}, namespace: {{ quote $.Release.Namespace }} }
{{- end }}

{{/* The spec of a pod that runs the controller. Takes (list $ FLAG...). */}}
{{- define "berth.controllerPod" -}}
{{- $flags := rest . }}
{{- with first . -}}
serviceAccountName: {{ include "berth.name" . }}-controller
{{- include "berth.clientPod" . | nindent 0 }}
{{- include "berth.restrictedPod" . | nindent 0 }}
containers:
  - name: controller
    {{- include "berth.image" (list . .Values.image.repository) | nindent 4 }}
    {{- include "berth.restrictedContainer" . | nindent 4 }}
    args:
      - controller
      - {{ printf "--namespace=%s" .Release.Namespace | quote }}
      - {{ printf "--cluster=%s" (.Values.cluster.name | default "default") | quote }}
      - --health-listen=:7482
      {{- range $flags }}
      - {{ . }}
      {{- end }}
      {{- include "berth.identityArgs" . | nindent 6 }}
    ports:
      - { name: health, containerPort: 7482 }
    livenessProbe:
      httpGet: { path: /healthz, port: health }
      timeoutSeconds: 5
      failureThreshold: 6
    readinessProbe:
      httpGet: { path: /readyz, port: health }
      periodSeconds: 3
      timeoutSeconds: 3
    resources: {{- toYaml .Values.controller.resources | nindent 6 }}
    volumeMounts:
      {{- include "berth.identityMounts" . | nindent 6 }}
volumes:
  {{- include "berth.secretVolume" (list . "ca.crt") | nindent 2 }}
  {{- include "berth.identityVolume" . | nindent 2 }}
{{- end }}
{{- end }}
