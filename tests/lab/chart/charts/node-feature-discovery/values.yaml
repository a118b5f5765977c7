worker: {tolerations: [], affinity: {}, nodeSelector: {}}
