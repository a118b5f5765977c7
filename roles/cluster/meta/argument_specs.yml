---
argument_specs:
  main:
    short_description: Create a cluster if it is missing, and keep its GPU settings
    description: It connects as the C(gpu_provider), C(gpu_kubeconfig) and other connection variables say.
    options:
      cluster_options:
        description: Options of M(gpuready.k8s.gpu_cluster). Defaults to C(gpu_cluster_settings).
        type: dict
