apiVersion: apps/v1
kind: Deployment
metadata:
  name: turnwatch-worker
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: turnwatch-worker}
  template:
    metadata:
      labels: {app.kubernetes.io/name: turnwatch-worker}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8401"}
    spec:
      enableServiceLinks: false  # a Service named turnwatch would set TURNWATCH_PORT
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: turnwatch
          args: [worker]
          ports:
            - {name: http, containerPort: 8401}
          envFrom:
            - configMapRef: {name: turnwatch-environment}
            - secretRef: {name: turnwatch}
            - secretRef: {name: turnwatch-clickhouse-worker}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 90
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          # A worker can be alive and stuck. Five minutes without progress restart it; a backlog
          # does not. /livez fails after the first of those minutes.
          livenessProbe:
            httpGet: {path: /livez, port: http}
            timeoutSeconds: 5
            periodSeconds: 10
            failureThreshold: 24
          resources:
            requests: {cpu: "1", memory: 1Gi}
            limits: {memory: 3Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/turnwatch, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            - {name: models, mountPath: /data}  # promoted models are unpacked here
      volumes:
        - {name: settings, configMap: {name: turnwatch-settings}}
        - {name: tmp, emptyDir: {}}
        - {name: models, emptyDir: {}}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: turnwatch-worker
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: turnwatch-worker}
