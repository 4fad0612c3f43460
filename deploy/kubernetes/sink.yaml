apiVersion: apps/v1
kind: Deployment
metadata:
  name: turnwatch-sink
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: turnwatch-sink}
  template:
    metadata:
      labels: {app.kubernetes.io/name: turnwatch-sink}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8402"}
    spec:
      enableServiceLinks: false  # a Service named turnwatch would set TURNWATCH_PORT
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: sink
          image: turnwatch
          args: [sink]
          ports:
            - {name: http, containerPort: 8402}
          envFrom:
            - configMapRef: {name: turnwatch-environment}
            - secretRef: {name: turnwatch}
            - secretRef: {name: turnwatch-clickhouse}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 90
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          resources:
            requests: {cpu: 250m, memory: 256Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/turnwatch, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: settings, configMap: {name: turnwatch-settings}}
        - {name: tmp, emptyDir: {}}
