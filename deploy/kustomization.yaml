# kubectl apply -k deploy. Kafka, ClickHouse and the Secrets are yours: see docs/deployment.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - kubernetes/gateway.yaml
  - kubernetes/worker.yaml
  - kubernetes/sink.yaml
images:
  - {name: turnwatch, newName: registry.example.com/turnwatch, newTag: 0.1.0}
configMapGenerator:  # a change renames these, and so restarts the pods
  - name: turnwatch-settings
    files: [turnwatch.toml]
  - name: turnwatch-environment
    literals:
      - TURNWATCH_CONFIG=/etc/turnwatch/turnwatch.toml
      - TURNWATCH_KAFKA=kafka:9092
