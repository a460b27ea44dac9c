# One image holds the operator, the hub, aggregators, agents and serving.
image:
  repository: fedsilo
  # Empty takes the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
# For a private registry, such as [{name: registry-login}].
imagePullSecrets: []

crds:
  # Only one release in a cluster may own them. `helm uninstall` leaves them alone.
  install: true

hub:
  # The host:port that hospitals dial. It goes into invitations and into the hub's certificate.
  # Empty takes the Service's name, which only silos in this cluster can reach.
  publicAddress: ""
  # More names or IP addresses for that certificate, such as an old one that hospitals still dial.
  otherHosts: []
  # Whatever is in front of it must pass TLS through, since the hub checks client certificates.
  service:
    type: ClusterIP
    port: 8443
    # With the type NodePort. 0 lets the cluster choose.
    nodePort: 0
    annotations: {}
    # With the type LoadBalancer: the hospitals' address ranges.
    loadBalancerSourceRanges: []
  resources:
    requests: {cpu: 50m, memory: 128Mi}
    limits: {memory: 1Gi}

operator:
  resources:
    requests: {cpu: 50m, memory: 192Mi}
    limits: {memory: 512Mi}

# Where the operator and the hub run. Jobs and managed silos have fields of their own.
nodeSelector: {}
tolerations: []
priorityClassName: ""

# The user and group of every pod. Set 0 where the cluster assigns ids, as OpenShift does.
runAsUser: 65532
# For the model store, and for jobs and silos that name none. Empty takes the cluster's default.
storageClassName: ""
# How long certificates last. Each is renewed half-way, so a silo may be offline for the other half.
certificateDays: 90
# debug, info, warning or error.
logLevel: info

# Finished models, with their scores and model cards.
store:
  # The volume is used unless s3.bucket is set. `helm uninstall` leaves it alone.
  size: 20Gi
  # Use this claim and make none.
  existingClaim: ""
  s3:
    bucket: ""
    # A folder in the bucket, for this federation alone.
    prefix: ""
    # For a store other than Amazon's, such as https://minio.example.org.
    endpoint: ""
    region: ""
    # A Secret with the keys AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY.
    existingSecret: ""
    # Or annotations that give the operator's ServiceAccount a cloud identity.
    serviceAccountAnnotations: {}

# Pretrained weights for aggregators and managed silos.
weights:
  # A claim that holds them as <model name>.safetensors. Several pods mount it, read-only, so with
  # several nodes it must be ReadOnlyMany or ReadWriteMany.
  existingClaim: ""
  # Fetch other weights from timm's repositories on huggingface.co.
  download: true

# An HTTP proxy for the way to huggingface.co and to S3.
proxy:
  url: ""
  # More hosts to reach directly, with commas between. A domain needs its leading dot.
  noProxy: ""

networkPolicy:
  # Refuses inbound connections, except to the hub, between fedsilo's own parts, to the metrics
  # ports from metricsFrom, and to portals from portalFrom.
  enabled: true
  # Who may read the metrics, as NetworkPolicy peers. By default, any pod of this cluster.
  metricsFrom:
    - namespaceSelector: {}
  # Who may reach the portals of ModelServices. Narrow it to your ingress controller or proxy.
  portalFrom:
    - namespaceSelector: {}

# These two need the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 30s
  # Labels by which your Prometheus selects it.
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
# A ConfigMap with the coordinator's dashboard and that of serving, for Grafana's sidecar.
dashboards:
  enabled: false
  labels: {grafana_dashboard: "1"}
