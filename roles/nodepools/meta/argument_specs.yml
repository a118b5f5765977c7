---
argument_specs:
  main:
    short_description: Manage GPU node pools, all checked before any is changed
    description: It connects as the C(gpu_provider), C(gpu_kubeconfig) and other connection variables say.
    options:
      nodepools_list:
        description: For each pool, the options of M(gpuready.k8s.gpu_nodepool). Defaults to C(gpu_pools).
        type: list
        elements: dict
