worker: {tolerations: [], affinity: {}, nodeSelector: {}}
image: {repository: registry.k8s.io/nfd/node-feature-discovery}
imagePullSecrets: []
