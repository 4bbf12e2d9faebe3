# Two nodes on a PostgreSQL of yours. The tests check this file against Kubernetes' schemas, and run its config,
# probes and drain without containers. It has not been applied to a cluster.
#
# Push an image built from the Dockerfile, edit `image` and the config below, and then:
#
#   kubectl create secret generic paystile \
#     --from-literal=DATABASE_URL=postgres://paystile:PASSWORD@db.example.com/paystile \
#     --from-literal=PAYSTILE_ADMIN_TOKEN="$(openssl rand -hex 32)"
#   kubectl apply -f deploy/kubernetes.yaml
#   kubectl exec deployment/paystile -- paystile customer list

apiVersion: v1
kind: ConfigMap
metadata:
  name: paystile
data:
  # The image sets `listen` and `admin_listen`.
  paystile.toml: |
    [server]
    database = "${DATABASE_URL}"
    workers = 2
    # Calls keep arriving until every proxy has learned that the pod is going.
    drain_delay = "15s"
    drain_timeout = "30s"

    [upstreams.api]
    url = "http://api:3000"

    [[routes]]
    name = "any"
    path = "/{*rest}"
    price = 1
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: paystile
spec:
  replicas: 2
  strategy:
    type: RollingUpdate
    # A version that must migrate the database refuses to start beside the old pods, which then keep serving.
    rollingUpdate: { maxUnavailable: 0, maxSurge: 1 }
  selector:
    matchLabels: { app.kubernetes.io/name: paystile }
  template:
    metadata:
      labels: { app.kubernetes.io/name: paystile }
    spec:
      # Keep this above drain_delay and drain_timeout together.
      terminationGracePeriodSeconds: 60
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: { app.kubernetes.io/name: paystile }
      containers:
        - name: paystile
          image: registry.example.com/paystile:VERSION
          ports:
            - { name: http, containerPort: 8080 }
            - { name: admin, containerPort: 8081 }
          env:
            - name: DATABASE_URL
              valueFrom:
                secretKeyRef: { name: paystile, key: DATABASE_URL }
            - name: PAYSTILE_ADMIN_TOKEN
              valueFrom:
                secretKeyRef: { name: paystile, key: PAYSTILE_ADMIN_TOKEN }
          volumeMounts:
            - { name: config, mountPath: /data, readOnly: true }
          # A node answers nothing until its migration is done. This allows it 10 minutes.
          startupProbe:
            httpGet: { path: /healthz, port: admin }
            periodSeconds: 2
            failureThreshold: 300
          readinessProbe:
            httpGet: { path: /readyz, port: admin }
            periodSeconds: 3
            # /readyz waits up to 2 s for the database.
            timeoutSeconds: 3
            failureThreshold: 2
          # Not /readyz: a restart while the database is down would lose the rows that the node has yet to store.
          livenessProbe:
            httpGet: { path: /healthz, port: admin }
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 3
          resources:
            requests: { cpu: 500m, memory: 256Mi }
            limits: { memory: 1Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
      volumes:
        - name: config
          configMap: { name: paystile }
---
# For customers. Point an Ingress or a Gateway at it.
apiVersion: v1
kind: Service
metadata:
  name: paystile
spec:
  selector: { app.kubernetes.io/name: paystile }
  ports:
    - { name: http, port: 80, targetPort: http }
---
# The admin API and the console, in plain HTTP. Keep it inside the cluster.
apiVersion: v1
kind: Service
metadata:
  name: paystile-admin
spec:
  selector: { app.kubernetes.io/name: paystile }
  ports:
    - { name: admin, port: 8081, targetPort: admin }
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: paystile
spec:
  maxUnavailable: 1
  selector:
    matchLabels: { app.kubernetes.io/name: paystile }
