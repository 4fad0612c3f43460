apiVersion: apps/v1
kind: Deployment
metadata:
  name: turnwatch-gateway
spec:
  replicas: 2
  selector:
    matchLabels: {app.kubernetes.io/name: turnwatch-gateway}
  template:
    metadata:
      labels: {app.kubernetes.io/name: turnwatch-gateway}
      annotations: {prometheus.io/scrape: "true", prometheus.io/port: "8400"}
    spec:
      enableServiceLinks: false  # a Service named turnwatch would set TURNWATCH_PORT
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 40
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: gateway
          image: turnwatch
          args: [serve]
          ports:
            - {name: http, containerPort: 8400}
          envFrom:
            - configMapRef: {name: turnwatch-environment}
            - secretRef: {name: turnwatch}
            - secretRef: {name: turnwatch-clickhouse}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            failureThreshold: 90
          # Not /readyz: the gateway must go on accepting events while workers or ClickHouse are down.
          readinessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          lifecycle:
            preStop:
              exec: {command: [sleep, "5"]}  # until the Service has stopped sending requests
          resources:
            requests: {cpu: 500m, memory: 512Mi}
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
---
apiVersion: v1
kind: Service
metadata:
  name: turnwatch
spec:
  selector: {app.kubernetes.io/name: turnwatch-gateway}
  ports:
    - {name: http, port: 8400, targetPort: http}
---
# For OTLP exporters: a gateway holds an unfinished trace, so its other spans must go there too.
apiVersion: v1
kind: Service
metadata:
  name: turnwatch-otlp
spec:
  selector: {app.kubernetes.io/name: turnwatch-gateway}
  sessionAffinity: ClientIP
  ports:
    - {name: http, port: 8400, targetPort: http}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: turnwatch-gateway
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app.kubernetes.io/name: turnwatch-gateway}
