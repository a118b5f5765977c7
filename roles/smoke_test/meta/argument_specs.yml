---
argument_specs:
  main:
    short_description: Prove that CUDA runs on every GPU node, and show the result by pool
    description: It connects as the C(gpu_provider), C(gpu_kubeconfig) and other connection variables say.
    options:
      smoke_test_options:
        description: Options of M(gpuready.k8s.gpu_smoke_test). Defaults to C(gpu_smoke).
        type: dict
      smoke_test_pools:
        description: Results of M(gpuready.k8s.gpu_nodepool). Empty by default, which means all GPU pools.
        type: list
        elements: dict
