---
argument_specs:
  main:
    short_description: Install each GPU node's driver by the method that suits it
    description: It connects as the C(gpu_provider), C(gpu_kubeconfig) and other connection variables say.
    options:
      driver_options:
        description: Options of M(gpuready.k8s.gpu_driver_install). Defaults to C(gpu_driver).
        type: dict
      driver_pools:
        description: Results of M(gpuready.k8s.gpu_nodepool). Empty by default, which means all GPU pools.
        type: list
        elements: dict
