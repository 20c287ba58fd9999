{{- $name := printf "%s-autoscaler" (include "berth.name" .) }}
{{- $part := list . "autoscaler" }}
{{- $pools := include "berth.autoscaledPools" . | fromJsonArray }}
{{- if $pools }}
{{- $deployments := list }}
{{- range $pools }}
{{- $deployments = append $deployments (printf "%s-pool-%s" (include "berth.name" $) .name) }}
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  {{- include "berth.metadata" $part | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  {{- include "berth.metadata" $part | nindent 2 }}
rules:
  # It patches a pod only to set its deletion cost.
  - { apiGroups: [""], resources: [pods], verbs: [list, patch] }
  - { apiGroups: [apps], resources: [deployments], resourceNames: {{ toJson $deployments }}, verbs: [get] }
  - { apiGroups: [apps], resources: [deployments/scale], resourceNames: {{ toJson $deployments }}, verbs: [patch] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  {{- include "berth.metadata" $part | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }} }
subjects:
  - { kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }} }
{{- range $index, $pool := $pools }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-{{ .name }}
  {{- include "berth.metadata" $part | nindent 2 }}
spec:
  replicas: 1
  # Two copies would each retire the same surplus.
  strategy: { type: Recreate }
  selector:
    matchLabels:
      {{- include "berth.selector" $part | nindent 6 }}
      berth.dev/autoscales: {{ quote .name }}
  template:
    metadata:
      labels:
        {{- include "berth.selector" $part | nindent 8 }}
        berth.dev/autoscales: {{ quote .name }}
    spec:
      serviceAccountName: {{ $name }}
      {{- include "berth.clientPod" $ | nindent 6 }}
      {{- include "berth.restrictedPod" $ | nindent 6 }}
      containers:
        - name: autoscaler
          {{- include "berth.image" (list $ $.Values.image.repository) | nindent 10 }}
          {{- include "berth.restrictedContainer" $ | nindent 10 }}
          args:
            - autoscale
            - {{ printf "--namespace=%s" $.Release.Namespace | quote }}
            - {{ printf "--cluster=%s" ($.Values.cluster.name | default "default") | quote }}
            - --deployment={{ index $deployments $index }}
            - --sandbox-class={{ .driver }}
            - --min={{ int .replicas }}
            - --max={{ int .autoscaling.maxReplicas }}
            {{- with .autoscaling.idleTime }}
            - --idle-time={{ . }}
            {{- end }}
            {{- include "berth.identityArgs" $ | nindent 12 }}
          resources: {{- toYaml $.Values.controller.resources | nindent 12 }}
          volumeMounts:
            {{- include "berth.identityMounts" $ | nindent 12 }}
      volumes:
        {{- include "berth.secretVolume" (list $ "ca.crt") | nindent 8 }}
        {{- include "berth.identityVolume" $ | nindent 8 }}
{{- end }}
{{- end }}
