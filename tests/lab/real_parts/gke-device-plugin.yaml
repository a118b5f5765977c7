apiVersion: apps/v1
kind: DaemonSet
metadata: {name: nvidia-gpu-device-plugin, namespace: kube-system}
spec:
  selector:
    matchLabels: {k8s-app: nvidia-gpu-device-plugin}
  template:
    metadata:
      labels: {k8s-app: nvidia-gpu-device-plugin}
    spec:
      automountServiceAccountToken: false
      nodeSelector: {cloud.google.com/gke-nodepool: installer}
      tolerations: [{operator: Exists}]
      initContainers:
        - name: await-driver
          image: lab.invalid/await-driver:1
          volumeMounts: [{name: driver, mountPath: /driver}]
      containers:
        - name: nvidia-gpu-device-plugin
          image: lab.invalid/device-plugin:1
          args: ["1"]
          volumeMounts: [{name: sockets, mountPath: /var/lib/kubelet/device-plugins}]
      volumes:
        - {name: driver, hostPath: {path: /run/lab-driver, type: DirectoryOrCreate}}
        - {name: sockets, hostPath: {path: /var/lib/kubelet/device-plugins}}
