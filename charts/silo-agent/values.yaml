# The token from the coordinator's `fedctl silo invite`. It works once. An enrolled silo needs none,
# and an upgrade that gives none keeps the last.
invitation: ""
# Or the name of a Secret that holds the token under the key `invitation`.
invitationSecret: ""
# The hub's host:port, if this network reaches it by another address than the invitation's.
hub: ""

# The data that this hospital offers, by the name that jobs use. It is mounted read-only.
datasets: {}
#  breakhis:
#    claimName: pathology             # a PersistentVolumeClaim in this namespace
#    subPath: studies/breast          # mount only this folder of the volume
#    path: slides.xlsx                # a folder or a manifest in what is mounted; by default its top
#    columns: {patient: MRN}          # your headers for path, label, patient, magnification, split
#    labels: {carcinoma: malignant}   # the job's class for each of your label words
#    exclude: opted-out.txt           # patient ids, one to a line, whose images are not used

# A job runs only once it is approved: here, or with `fedctl agent approve`.
approval:
  # Digests from `fedctl agent jobs`.
  digests: []
  # A standing approval for every job that meets all of these.
  policy: {}
  #  datasets: [breakhis]
  #  peers: []                  # the fingerprints of the hospitals that may take part
  #  models: []                 # timm architectures; empty allows all
  #  strategies: [fedavg, fedprox, fedadam]  # add closed-form, fedsgd or others to allow them
  #  leastThreshold: 3          # the fewest silos that a sum may have
  #  release: final             # or everyRound: the most that the coordinator may get
  #  leastPatients: 0           # the fewest training patients that this silo must have
  #  allowSuppliedStart: false  # also jobs whose starting model comes from the coordinator
  #  allowSuppliedImages: false # also jobs that send the coordinator's labelled images here
  #  allowScoringOnly: false    # also jobs that train nothing and only score a model
  # Approve whatever the coordinator offers. Only for a silo that is the coordinator's own.
  everyJob: false

# Take part only in jobs with differential privacy, up to this cap, whoever approves them.
privacy: {}
#  maxEpsilon: 8    # for all jobs on one data set together
#  delta: 1.0e-5
#  unit: patient    # or image
#  maxHeldOut: 0.3  # the greatest share of patients whose scores, without noise, a job may pool

# When the agent may train. By default, always.
trainingHours: {}
#  start: "19:00"
#  end: "06:30"
#  timeZone: Europe/Vienna
#  allDay: [sat, sun]

# Keep each job's final model, and a report on this hospital's patients, on the state volume.
keepModel: true
# CPU threads for training. 0 follows the CPU limit, or else the node's cores.
threads: 0
# debug, info, warning or error.
logLevel: info

# Pretrained weights to start from.
weights:
  # A claim that holds them as <model name>.safetensors, and the folder in it.
  existingClaim: ""
  path: ""
  # Fetch other weights from timm's repositories on huggingface.co.
  download: true

# The silo's keys, journals, audit log and checkpoints. `helm uninstall` leaves this volume alone.
state:
  size: 20Gi
  # Empty takes the cluster's default class.
  storageClassName: ""
  # Use this claim and make none.
  existingClaim: ""

# Images' features, which can be computed again. By default they are on the state volume.
cache:
  existingClaim: ""

# The portal, the scheduler and a model container, beside the agent, for this hospital's own users.
serving:
  enabled: false
  model:
    # This hospital's copy of a job's model. `fedctl agent report JOB` shows it as jobs/UID/model.
    jobUid: ""
    # Or a claim, and the model's folder in it.
    claimName: ""
    path: ""
  # The tool's name in the API, and what users see.
  name: model
  title: ""
  description: ""
  # A case is deleted after this many days, with its answers, feedback and images.
  keepDays: 90
  # Any of mostImages, mostMegabytes, requestsPerMinute and keptMegabytes.
  limits: {}
  # Have the agent offer the portal's labelled images as a data set of this name.
  offerAs: ""
  # A Secret whose key `url` holds a postgresql:// URL. By default, SQLite on the portal's volume.
  databaseSecret: ""
  # A TLS Secret, with which the portal serves HTTPS itself.
  tlsSecret: ""
  # An identity proxy that signs users in. Tokens work either way.
  proxy:
    # A Secret whose key `secret` holds what the proxy sends as X-Fedsilo-Proxy-Secret.
    secretName: ""
    userHeader: X-Forwarded-Email
    # Its users who may upload labelled images.
    curators: []
  # CPU threads for the model. 0 follows the node's cores.
  threads: 0
  resources:
    requests: {cpu: 500m, memory: 2Gi}
  # Cases, tokens and kept images. `helm uninstall` leaves this volume alone.
  storage:
    size: 20Gi
    storageClassName: ""
    existingClaim: ""

# An HTTP proxy for the way to the hub and to huggingface.co. It must allow CONNECT.
proxy:
  url: ""
  # Or the name of a Secret that holds it under the key `url`, for a proxy with a password.
  existingSecret: ""
  # Hosts to reach directly, with commas between. A domain needs its leading dot.
  noProxy: ""

image:
  repository: fedsilo
  # Empty takes the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
# For a private registry, such as [{name: registry-login}].
imagePullSecrets: []

gpu:
  # With several, each takes a share of every batch.
  count: 0
  resource: nvidia.com/gpu
  # For clusters where GPU pods need a runtime class, such as nvidia.
  runtimeClassName: ""

# Memory depends on the job's model and batch size, so no limit is set for you.
resources:
  requests: {cpu: 500m, memory: 2Gi}
# The size of /dev/shm.
sharedMemory: 1Gi

nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
podLabels: {}
podAnnotations: {}
# Add supplementalGroups if only a certain group may read the data.
# Where the cluster assigns ids, as OpenShift does, set the three ids to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}

networkPolicy:
  # Refuses every inbound connection, except from metricsFrom and portalFrom to those ports.
  enabled: true
  # Who may read the metrics, as NetworkPolicy peers. By default, any pod of this cluster.
  metricsFrom:
    - namespaceSelector: {}
  # Who may reach the portal. Narrow it to your ingress controller or proxy.
  portalFrom:
    - namespaceSelector: {}
  # NetworkPolicy egress rules. If there are any, the agent may reach only these and DNS.
  egress: []
  #  - to: [{ipBlock: {cidr: 203.0.113.7/32}}]
  #    ports: [{port: 443}]

metrics:
  # Serve Prometheus metrics on port 9090. Otherwise the agent listens on no port.
  enabled: false
# The next three need metrics.enabled. The first two need the Prometheus Operator.
serviceMonitor:
  enabled: false
  interval: 30s
  # Labels by which your Prometheus selects it.
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
# A ConfigMap with the hospital's dashboard, for Grafana's sidecar.
dashboards:
  enabled: false
  labels: {grafana_dashboard: "1"}
