nfd: {enabled: true}
cdi: {enabled: true}
hostPaths: {driverInstallDir: /run/nvidia/driver}
operator: {repository: nvcr.io/nvidia, runtimeClass: nvidia, tolerations: []}
daemonsets:
  priorityClassName: system-node-critical
  tolerations:
    - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
driver:
  enabled: true
  repository: nvcr.io/nvidia
  image: driver
  version: DEFAULT_DRIVER
  env: []
  upgradePolicy: {autoUpgrade: true}
toolkit:
  {enabled: true, repository: nvcr.io/nvidia/k8s, image: container-toolkit, version: v1, installDir: /usr/local/nvidia, env: []}
validator: {repository: nvcr.io/nvidia, image: gpu-operator, cuda: {env: []}}
devicePlugin: {enabled: true, repository: nvcr.io/nvidia, image: k8s-device-plugin, version: v1}
gfd: {enabled: true, repository: nvcr.io/nvidia, image: k8s-device-plugin, version: v1}
dcgmExporter: {enabled: true}
node-feature-discovery:
  worker:
    tolerations:
      - {key: node-role.kubernetes.io/control-plane, operator: Equal, value: "", effect: NoSchedule}
      - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
