image:
  # Built from the Dockerfile's default target.
  repository: berth
  # Built from its target sandbox-worker, for pools of gvisor and runc.
  sandboxRepository: berth-sandbox-worker
  # By default the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

# The controller and the test pod go with the server, or with the workers if the server is external.
placement:
  control:
    nodeSelector: {}
    tolerations: []
  compute:
    nodeSelector: {}
    tolerations: []

credentials:
  # A Secret with ca.crt, tls.crt, tls.key, admin.token and probe.token. Without one, the chart makes its own.
  existingSecret: ""
  # The SHA-256 in hex of an existing Secret's tokens, as `admin` and `probe`, for when Helm cannot read the cluster.
  tokenHashes: {}
  # More DNS names and IP addresses for the certificate that the chart makes.
  extraNames: []

cluster:
  # Tells this cluster's workers from those of others on the same server. Required if that is external. Never change it.
  name: ""
  # Of pods' tokens. It is the `issuer` in: kubectl get --raw /.well-known/openid-configuration
  issuer: https://kubernetes.default.svc.cluster.local
  # Where the server asks for the issuer's keys, with its service account's token.
  apiServer: https://kubernetes.default.svc
  # The name of one of policy.files that holds the keys, in place of asking.
  jwksFile: ""
  # Of the tokens that pods send to Berth. It must be one that the API server does not accept.
  audience: berth

# Added to the policy that the chart writes.
policy:
  tokens: []
  issuers: []
  bindings: []
  limits: {}
  # Files beside the policy, by name, for an issuer's jwks_file or ca_file. They go in a ConfigMap: no secrets.
  files: {}
  # In PEM, the authorities whose client certificates identify callers.
  clientCa: ""

server:
  enabled: true
  # More than one needs PostgreSQL.
  replicas: 1
  sqlite:
    existingClaim: ""
    storageClassName: ""
    # Or ReadWriteOncePod. SQLite is not safe on ReadWriteMany.
    accessMode: ReadWriteOnce
    size: 10Gi
  postgres:
    # A Secret that holds a postgres:// URL under urlKey. It takes the place of SQLite.
    urlSecret: ""
    urlKey: url
    # A Secret to mount at /etc/berth/postgres, for the URL's sslrootcert, sslcert and sslkey.
    tlsSecret: ""
  # Flags of `berth serve`: placement, sandbox-classes, worker-grace, operation-timeout, db-timeout and log-level.
  flags: {}
  # Tenants take turns in the queue, and a resume takes the place of a spare in a warm pool. Turn it on if tenants share workers.
  fairShare: false
  # How long a stopping pod goes on serving, while Services and load balancers stop sending it connections.
  shutdownDelaySeconds: 5
  service:
    type: ClusterIP
    annotations: {}
  resources:
    requests: { cpu: 500m, memory: 512Mi }
    limits: { memory: 2Gi }

gateway:
  # Runs a gateway in each server, on port 7482, and opens the agents' port 7483 on their pods' addresses.
  enabled: false
  # Of actors' host names. The server's certificate must cover *.DOMAIN.
  domain: localhost

# The control plane to use when server.enabled is false.
external:
  # HOST:PORT of gRPC.
  server: ""
  # https://HOST:PORT of the HTTP port, for `helm test`.
  url: ""

controller:
  enabled: true
  replicas: 1
  resources:
    requests: { cpu: 100m, memory: 256Mi }
    limits: { memory: 1Gi }

# Each has a name, and may override any of poolDefaults.
pools:
  - name: default

poolDefaults:
  # process isolates nothing. gvisor and runc need a privileged pod.
  driver: process
  replicas: 2
  autoscaling:
    # Above 0, an autoscaler keeps the pool between `replicas` and this many pods.
    maxReplicas: 0
    # How long a worker is idle before the pool shrinks.
    idleTime: 10m
  # A worker's slots. 0 leaves the agent's default.
  actors: 0
  # The limits are also the cpu and memory that a worker offers.
  resources:
    limits: { cpu: "2", memory: 4Gi }
  # A Secret of type kubernetes.io/dockerconfigjson, with which gvisor and runc pull the actors' images.
  registrySecret: ""
  # For runc pools: default, or the path of a profile in the image. Set it, since empty filters no system call.
  seccompProfile: ""
  # On the pods, and so on their workers.
  labels: {}
  # Added to placement.compute.
  nodeSelector: {}
  tolerations: []
  # One claim for all the pool's workers, so that each can resume the actors of the others.
  snapshots:
    existingClaim: ""
    storageClassName: ""
    accessMode: ReadWriteMany
    size: 50Gi
  snapshotStore:
    # s3://BUCKET/PREFIX, in place of that claim.
    url: ""
    # A Secret whose keys become the agents' variables, such as AWS_REGION and AWS_ACCESS_KEY_ID.
    secret: ""
    # The disk that each worker's copies of snapshots may take, such as 20Gi. Empty leaves the agent's default.
    cache: ""

tracing:
  # OTEL_ variables for the server and the agents. OTEL_EXPORTER_OTLP_ENDPOINT turns tracing on.
  env: {}
  # A Secret whose key `headers` becomes OTEL_EXPORTER_OTLP_HEADERS. An actor under `process` can read it.
  headersSecret: ""

serviceMonitor:
  # Needs the Prometheus Operator.
  enabled: false
  interval: 30s
  labels: {}

test:
  enabled: true
  # How long the probe retries lookups and connections.
  timeout: 60s
  resources:
    requests: { cpu: 100m, memory: 128Mi }
    limits: { memory: 256Mi }
