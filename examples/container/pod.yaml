apiVersion: v1
kind: Pod
metadata:
  name: codewright
spec:
  automountServiceAccountToken: false
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    fsGroup: 1000
    seccompProfile:
      type: RuntimeDefault
  containers:
    - name: codewright
      image: my-agent:1
      # The name that clients reach it by.
      args: [codewright, serve, --host, 0.0.0.0, --port, "8080", --allow-host, codewright]
      ports:
        - containerPort: 8080
      # CODEWRIGHT_TOKEN, CODEWRIGHT_MODEL and the model's key.
      envFrom:
        - secretRef:
            name: codewright
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities:
          drop: [ALL]
      resources:
        limits:
          memory: 4Gi
      volumeMounts:
        - { name: kernels, mountPath: /tmp }
        - { name: runs, mountPath: /data }
  volumes:
    - name: kernels
      emptyDir: {}
    # Use a persistent volume to keep runs when the pod is replaced.
    - name: runs
      emptyDir: {}
