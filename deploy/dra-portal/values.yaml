# docs/install.md has examples.
image:
  repository: dra-portal  # build it from the Dockerfile, and push it to a registry of yours
  tag: ""                 # default: the chart's appVersion
  pullPolicy: IfNotPresent
  pullSecrets: []

portal:
  enabled: true           # false installs the collector alone, for a portal that runs elsewhere
  url: ""                 # the public address; default: that of the Ingress
  trustedProxy: ""        # the proxy's address, or "*" if nothing else can reach the pods
  env: {}                 # more variables, for all its processes
  envFrom: []
  resources:
    requests: {cpu: 500m, memory: 1Gi}

# Without a database and Redis, the portal is one pod, whose state is on this volume.
persistence:
  size: 10Gi
  storageClass: ""
  existingClaim: ""

# With both, web and worker pods scale and there is no volume.
databaseUrl: ""
redisUrl: ""
existingSecret: ""        # in place of those two: a Secret with DATABASE_URL, REDIS_URL and DRA_PORTAL_SECRET_KEY
web:
  replicas: 2
worker:
  replicas: 1

collector:
  enabled: true
  cluster: default        # this cluster's name in the portal
  every: 10m              # when the portal's own workers collect
  push:                   # with a url, a CronJob pushes to that portal instead
    url: ""
    schedule: "*/10 * * * *"
    tokenSecret: dra-portal-token  # a Secret whose key `token` has the scope upload
    resources:
      requests: {cpu: 100m, memory: 256Mi}
      limits: {memory: 512Mi}

service:
  type: ClusterIP
  port: 80

ingress:
  enabled: false
  host: ""
  className: ""
  annotations: {}
  tlsSecret: ""

webhook:                  # it needs an https address
  enabled: false
  secret: ""              # from "Make a secret" in the portal: the part of the address that starts with dra_hook_
  caBundle: ""            # PEM, if the API server does not trust the certificate already
  failurePolicy: Ignore

monitoring:
  serviceMonitor: false   # needs the Prometheus Operator, as the rules do
  tokenSecret: dra-portal-metrics  # a Secret whose key `token` has the scope read
  rules: false
  dashboard: false        # a ConfigMap for Grafana's sidecar
  labels: {}

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
nodeSelector: {}
tolerations: []
