{{- if .Values.server.enabled }}
{{- $name := include "berth.name" . }}
{{- $part := list . "server" }}
{{- $server := .Values.server }}
{{- $postgres := $server.postgres }}
{{- /* `helm upgrade --reuse-values` brings no default for a value that the installed chart lacked. */}}
{{- $delaySeconds := dig "shutdownDelaySeconds" 5 $server | int }}
{{- $gateway := .Values.gateway | default dict }}
# It has no Role: Kubernetes lets every service account read the issuer's keys.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}-server
  {{- include "berth.metadata" $part | nindent 2 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
  {{- include "berth.metadata" $part | nindent 2 }}
  {{- with $server.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ $server.service.type }}
  ipFamilyPolicy: PreferDualStack
  selector: {{- include "berth.selector" $part | nindent 4 }}
  ports:
    - { name: grpc, port: 7480, targetPort: grpc, appProtocol: tls }
    - { name: https, port: 7481, targetPort: https }
    {{- if $gateway.enabled }}
    - { name: gateway, port: 7482, targetPort: 7482 }
    {{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}-server
  {{- include "berth.metadata" $part | nindent 2 }}
spec:
  replicas: {{ int $server.replicas }}
  strategy:
    {{- if $postgres.urlSecret }}
    type: RollingUpdate
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
    {{- else }}
    # The old server must let go of the file first.
    type: Recreate
    {{- end }}
  selector:
    matchLabels: {{- include "berth.selector" $part | nindent 6 }}
  template:
    metadata:
      labels: {{- include "berth.selector" $part | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}-server
      # After the delay, calls in flight get 10 s, and the last commit may wait 20 s for the database.
      terminationGracePeriodSeconds: {{ add $delaySeconds 35 }}
      {{- include "berth.pod" (list . .Values.placement.control) | nindent 6 }}
      {{- include "berth.restrictedPod" . | nindent 6 }}
      {{- if $postgres.urlSecret }}
      # Not a second spread constraint: those are all ignored on a node that has no zone.
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels: {{- include "berth.selector" $part | nindent 20 }}
      topologySpreadConstraints:
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- include "berth.selector" $part | nindent 14 }}
      {{- end }}
      containers:
        - name: server
          {{- include "berth.image" (list . .Values.image.repository) | nindent 10 }}
          {{- include "berth.restrictedContainer" . | nindent 10 }}
          args:
            - serve
            # With no host, both IPv4 and IPv6.
            - --listen=:7480
            - --http-listen=:7481
            - --tls-cert=/etc/berth/credentials/tls.crt
            - --tls-key=/etc/berth/credentials/tls.key
            - --policy=/etc/berth/policy/policy.yaml
            {{- if .Values.policy.clientCa }}
            - --client-ca=/etc/berth/policy/client-ca.crt
            {{- end }}
            {{- if $gateway.enabled }}
            - --gateway-listen=:7482
            - --gateway-domain={{ $gateway.domain | default "localhost" }}
            {{- end }}
            {{- if $server.fairShare }}
            - --fair-share
            {{- end }}
            {{- range $flag, $value := $server.flags }}
            - {{ printf "--%s=%s" $flag $value | quote }}
            {{- end }}
          env:
            - name: BERTH_DB
              {{- if $postgres.urlSecret }}
              valueFrom:
                secretKeyRef:
                  name: {{ quote $postgres.urlSecret }}
                  key: {{ quote $postgres.urlKey }}
              {{- else }}
              value: /data/berth.db
              {{- end }}
            # Not the flag --shutdown-delay, which an older image would refuse.
            - { name: BERTH_SHUTDOWN_DELAY, value: {{ $delaySeconds }}s }
            {{- include "berth.tracingEnv" . | nindent 12 }}
          ports:
            - { name: grpc, containerPort: 7480 }
            - { name: https, containerPort: 7481 }
          # Ten minutes, since a server listens only once it has migrated and loaded the fleet.
          startupProbe:
            httpGet: { path: /healthz, port: https, scheme: HTTPS }
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          # Not /readyz: a server that has lost its database recovers by itself.
          livenessProbe:
            httpGet: { path: /healthz, port: https, scheme: HTTPS }
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: https, scheme: HTTPS }
            periodSeconds: 3
            timeoutSeconds: 3
          resources: {{- toYaml $server.resources | nindent 12 }}
          volumeMounts:
            - { name: credentials, mountPath: /etc/berth/credentials, readOnly: true }
            - { name: policy, mountPath: /etc/berth/policy, readOnly: true }
            - { name: data, mountPath: /data }
            - { name: tmp, mountPath: /tmp }
            {{- if $postgres.tlsSecret }}
            - { name: postgres, mountPath: /etc/berth/postgres, readOnly: true }
            {{- end }}
      volumes:
        {{- include "berth.secretVolume" (list . "tls.crt" "tls.key") | nindent 8 }}
        - name: policy
          configMap: { name: {{ $name }}-policy }
        - name: data
          {{- if $postgres.urlSecret }}
          emptyDir: {}
          {{- else }}
          persistentVolumeClaim:
            claimName: {{ $server.sqlite.existingClaim | default (printf "%s-data" $name) | quote }}
          {{- end }}
        - { name: tmp, emptyDir: {} }
        {{- with $postgres.tlsSecret }}
        - name: postgres
          secret: { secretName: {{ quote . }}, defaultMode: 0440 }
        {{- end }}
{{- if not $postgres.urlSecret }}
{{- include "berth.claim" (list . "server" (printf "%s-data" $name) $server.sqlite) }}
{{- end }}
{{- if gt (int $server.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ $name }}-server
  {{- include "berth.metadata" $part | nindent 2 }}
spec:
  maxUnavailable: 1
  # Every replica is unready while PostgreSQL is down, which must not block a node's drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "berth.selector" $part | nindent 6 }}
{{- end }}
{{- end }}
