# An image built from Baton's Dockerfile. Required.
image: ""
# For that image. Jobs' pods do not get them, so the runner then sends each its agent.
imagePullSecrets: []

# A Secret of your own, with admin-token, runner-token and secret-key (64 hexadecimal digits).
# Without one the chart makes it, which needs 'helm install' or 'helm upgrade' rather than 'helm template'.
existingSecret: ""

server:
  enabled: true
  # More than one need a database and blobs.
  replicas: 1
  # Where forges and browsers reach it.
  url: ""
  # A Secret whose key 'url' is that of PostgreSQL.
  databaseSecret: ""
  # As in s3://BUCKET/PREFIX?endpoint=URL.
  blobs: ""
  # More flags of 'baton serve', and variables such as AWS_ACCESS_KEY_ID.
  args: []
  envFrom: []
  # For an account that the cloud knows, in place of stored keys.
  serviceAccountName: ""
  # With a database and blobs, no volume is claimed.
  storage: {size: 50Gi, className: ""}
  service: {type: ClusterIP, port: 7700, clusterIP: "", annotations: {}}
  ingress: {host: "", className: "", tlsSecret: "", annotations: {}}
  resources: {requests: {cpu: 200m, memory: 256Mi}}
  nodeSelector: {}
  tolerations: []

runner:
  enabled: true
  replicas: 1
  # By default, this release's server.
  serverUrl: ""
  # Jobs at once, for each replica.
  slots: 50
  labels: []
  # For jobs that name no container.
  image: ubuntu:24.04
  # Where jobs' pods go. It must exist. By default, the release's.
  namespace: ""
  # A label's pod template, as for --pod-templates.
  podTemplates: {}
  args: []
  envFrom: []
  # How long a runner that is replaced may finish its jobs.
  drainSeconds: 21600
  resources: {requests: {cpu: 200m, memory: 256Mi}}
  nodeSelector: {}
  tolerations: []
