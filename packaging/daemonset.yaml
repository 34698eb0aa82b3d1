# Runs `dnprof daemon` on every node. docs/containers.md says what each privilege is for.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: dnprof
spec:
  selector:
    matchLabels: {app: dnprof}
  template:
    metadata:
      labels: {app: dnprof}
    spec:
      hostPID: true
      automountServiceAccountToken: false
      nodeSelector: {kubernetes.io/os: linux}
      tolerations: [{operator: Exists}]
      containers:
        - name: dnprof
          image: localhost/dnprof:0.1.0 # from `make image`: push it to your registry, and name that here
          args: [daemon] # add settings as flags, such as --otlp-url=http://collector.monitoring:4318
          env:
            - name: DNPROF_HOST
              valueFrom: {fieldRef: {fieldPath: spec.nodeName}}
          securityContext:
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
              add: [SYS_ADMIN, BPF, PERFMON, CHECKPOINT_RESTORE, SYS_PTRACE, DAC_OVERRIDE, FOWNER]
            seccompProfile: {type: RuntimeDefault}
            appArmorProfile: {type: Unconfined}
            seLinuxOptions: {type: spc_t}
          resources:
            requests: {cpu: 10m, memory: 64Mi}
            limits: {memory: 1Gi}
          volumeMounts:
            - {name: store, mountPath: /var/lib/dnprof}
            - {name: notes, mountPath: /run/dnprof}
            - {name: pods, mountPath: /var/log/pods, readOnly: true}
            - {name: containers, mountPath: /var/log/containers, readOnly: true}
      volumes:
        - {name: store, hostPath: {path: /var/lib/dnprof, type: DirectoryOrCreate}}
        - {name: notes, hostPath: {path: /run/dnprof, type: DirectoryOrCreate}}
        - {name: pods, hostPath: {path: /var/log/pods, type: Directory}}
        - {name: containers, hostPath: {path: /var/log/containers, type: Directory}}
