apiVersion: v1
kind: ConfigMap
metadata: {name: streamforest}
data:
  job.yaml: |
    name: hosts
    kafka:
      bootstrap_servers: kafka:9093
      security_protocol: SASL_SSL
      sasl_mechanism: SCRAM-SHA-512
      sasl_plain_username: streamforest
      sasl_plain_password: {env: KAFKA_PASSWORD}
    input: {topic: host.metrics}
    time: ts
    entity: host
    fields: [cpu]
    metrics: {host: 0.0.0.0}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: streamforest}
spec:
  replicas: 2
  strategy: {type: Recreate} # Replicas with other topics or fields are refused while the old ones run.
  selector:
    matchLabels: {app: streamforest}
  template:
    metadata:
      labels: {app: streamforest, app.kubernetes.io/name: streamforest}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: streamforest
          image: streamforest:0.1.0 # Where you pushed the image of deploy/Dockerfile.
          ports: [{name: metrics, containerPort: 9464}]
          env:
            - name: KAFKA_PASSWORD
              valueFrom:
                secretKeyRef: {name: streamforest, key: kafka-password}
          resources:
            requests: {cpu: 500m, memory: 512Mi}
            limits: {memory: 3072Mi} # What `streamforest check job.yaml` gives. Ask it again when you change the job.
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            failureThreshold: 12
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 5
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts: [{name: job, mountPath: /etc/streamforest}]
      volumes:
        - name: job
          configMap: {name: streamforest}
---
apiVersion: v1
kind: Service
metadata: {name: streamforest}
spec:
  clusterIP: None
  publishNotReadyAddresses: true # A replica that is not ready has the metrics that matter most.
  selector: {app: streamforest}
  ports: [{name: metrics, port: 9464}]
