{{- $name := include "berth.name" . }}
{{- $part := list . "worker" }}
{{- if .Values.pools }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}-worker
  {{- include "berth.metadata" $part | nindent 2 }}
{{- end }}
{{- range include "berth.pools" . | fromJsonArray }}
{{- $pool := printf "%s-pool-%s" $name .name }}
{{- $sandboxed := ne .driver "process" }}
{{- $compute := $.Values.placement.compute }}
{{- $placement := dict "nodeSelector" (merge dict .nodeSelector $compute.nodeSelector) "tolerations" (concat $compute.tolerations .tolerations) }}
{{- $store := .snapshotStore | default dict }}
{{- if not $store.url }}
{{- include "berth.claim" (list $ "worker" $pool .snapshots) }}
{{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $pool }}
  {{- include "berth.metadata" $part | nindent 2 }}
spec:
  {{- $live := lookup "apps/v1" "Deployment" $.Release.Namespace $pool }}
  {{- if not (dig "autoscaling" "maxReplicas" 0 .) }}
  replicas: {{ int .replicas }}
  {{- else if $live }}
  # The autoscaler's. Leaving the field out of an upgrade could reset it to 1, which would end busy pods.
  replicas: {{ int $live.spec.replicas }}
  {{- end }}
  {{- if not $store.url }}
  {{- $modes := include "berth.accessModes" (list $ .snapshots) | fromJsonArray }}
  {{- if and (has "ReadWriteOncePod" $modes) (ne (dig "spec" "strategy" "type" "" $live) "RollingUpdate") }}
  # The old pod must let go of the volume first.
  strategy: { type: Recreate }
  {{- else if not (has "ReadWriteMany" $modes) }}
  # A new pod may be unable to mount the volume until an old one has gone. This also serves a Deployment that exists
  # with RollingUpdate, which server-side apply cannot change to Recreate.
  strategy:
    type: RollingUpdate
    rollingUpdate: { maxSurge: 0, maxUnavailable: 1 }
  {{- end }}
  {{- end }}
  # A pod is Ready once its agent runs. This gives the agent time to register, or to fail before a rollout goes on.
  minReadySeconds: 15
  selector:
    matchLabels:
      {{- include "berth.selector" $part | nindent 6 }}
      ate.dev/worker-pool: {{ quote .name }}
  template:
    metadata:
      labels:
        {{- include "berth.selector" $part | nindent 8 }}
        ate.dev/worker-pool: {{ quote .name }}
        {{- with .labels }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    spec:
      serviceAccountName: {{ $name }}-worker
      # Tenants' code runs here, so the pod has no credential for the API server.
      automountServiceAccountToken: false
      # The pause process then reaps the orphans that actors leave.
      shareProcessNamespace: true
      terminationGracePeriodSeconds: {{ include "berth.workerGraceSeconds" $ }}
      {{- include "berth.pod" (list $ $placement) | nindent 6 }}
      {{- if not $sandboxed }}
      {{- include "berth.restrictedPod" $ | nindent 6 }}
      {{- end }}
      containers:
        - name: agent
          {{- if $sandboxed }}
          {{- include "berth.image" (list $ $.Values.image.sandboxRepository) | nindent 10 }}
          # A sandbox is made of namespaces, mounts and cgroups.
          securityContext: { privileged: true, runAsUser: 0 }
          {{- else }}
          {{- include "berth.image" (list $ $.Values.image.repository) | nindent 10 }}
          {{- include "berth.restrictedContainer" $ | nindent 10 }}
          {{- end }}
          args:
            - agent
            - --driver={{ .driver }}
            - {{ printf "--cpu=%v" .resources.limits.cpu | quote }}
            - {{ printf "--memory=%s" .resources.limits.memory | quote }}
            {{- with .actors }}
            - --actors={{ int . }}
            {{- end }}
            {{- if and .seccompProfile (eq .driver "runc") }}
            - {{ printf "--seccomp-profile=%s" .seccompProfile | quote }}
            {{- end }}
            - --data-dir=/data/worker
            {{- with $store.url }}
            - {{ printf "--snapshot-store=%s" . | quote }}
            {{- else }}
            - --snapshot-dir=/snapshots/store
            {{- end }}
            {{- with $store.cache }}
            - {{ printf "--snapshot-cache=%s" . | quote }}
            {{- end }}
            {{- include "berth.identityArgs" $ | nindent 12 }}
          env:
            - name: BERTH_NAME
              valueFrom: { fieldRef: { fieldPath: metadata.uid } }
            {{- if $sandboxed }}
            - name: BERTH_RELAY_HOST
              valueFrom: { fieldRef: { fieldPath: status.podIP } }
            {{- end }}
            {{- if ($.Values.gateway | default dict).enabled }}
            - { name: BERTH_ACCESS_LISTEN, value: ":7483" }
            - name: BERTH_ACCESS_ADVERTISE
              valueFrom: { fieldRef: { fieldPath: status.podIP } }
            {{- end }}
            {{- include "berth.tracingEnv" $ | nindent 12 }}
            {{- if .registrySecret }}
            - { name: REGISTRY_AUTH_FILE, value: /etc/berth/registry/auth.json }
            {{- end }}
          {{- with $store.secret }}
          envFrom:
            - secretRef: { name: {{ quote . }} }
          {{- end }}
          resources: {{- toYaml .resources | nindent 12 }}
          volumeMounts:
            {{- include "berth.identityMounts" $ | nindent 12 }}
            - { name: data, mountPath: /data }
            {{- if not $store.url }}
            - { name: snapshots, mountPath: /snapshots }
            {{- end }}
            - { name: tmp, mountPath: /tmp }
            {{- if .registrySecret }}
            - { name: registry, mountPath: /etc/berth/registry, readOnly: true }
            {{- end }}
      volumes:
        {{- include "berth.secretVolume" (list $ "ca.crt") | nindent 8 }}
        {{- include "berth.identityVolume" $ | nindent 8 }}
        - { name: data, emptyDir: {} }
        {{- if not $store.url }}
        - name: snapshots
          persistentVolumeClaim:
            claimName: {{ .snapshots.existingClaim | default $pool | quote }}
        {{- end }}
        - { name: tmp, emptyDir: {} }
        {{- with .registrySecret }}
        - name: registry
          secret:
            secretName: {{ quote . }}
            defaultMode: 0400
            items: [{ key: .dockerconfigjson, path: auth.json }]
        {{- end }}
{{- end }}
