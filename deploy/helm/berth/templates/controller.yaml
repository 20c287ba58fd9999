{{- if .Values.controller.enabled }}
{{- $name := printf "%s-controller" (include "berth.name" .) }}
{{- $part := list . "controller" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  {{- include "berth.metadata" $part | nindent 2 }}
---
# It reads the pods of this namespace, and can do nothing else.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}
  {{- include "berth.metadata" $part | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}
  {{- include "berth.metadata" $part | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }} }
subjects:
  - { kind: ServiceAccount, name: {{ $name }}, namespace: {{ quote .Release.Namespace }} }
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
      serviceAccountName: {{ $name }}
      {{- include "berth.clientPod" . | nindent 6 }}
      {{- include "berth.restrictedPod" . | nindent 6 }}
      containers:
        - name: controller
          {{- include "berth.image" (list . .Values.image.repository) | nindent 10 }}
          {{- include "berth.restrictedContainer" . | nindent 10 }}
          args:
            - controller
            - {{ printf "--namespace=%s" .Release.Namespace | quote }}
            - {{ printf "--cluster=%s" (.Values.cluster.name | default "default") | quote }}
            - --health-listen=:7482
            {{- include "berth.identityArgs" . | nindent 12 }}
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
          resources: {{- toYaml .Values.controller.resources | nindent 12 }}
          volumeMounts:
            {{- include "berth.identityMounts" . | nindent 12 }}
      volumes:
        {{- include "berth.secretVolume" (list . "ca.crt") | nindent 8 }}
        {{- include "berth.identityVolume" . | nindent 8 }}
{{- end }}
