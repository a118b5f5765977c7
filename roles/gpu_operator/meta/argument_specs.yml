---
argument_specs:
  main:
    short_description: Install or adopt the NVIDIA GPU Operator
    description: It connects as the C(gpu_provider), C(gpu_kubeconfig) and other connection variables say.
    options:
      gpu_operator_options:
        description: Options of M(gpuready.k8s.gpu_driver_install). Defaults to C(gpu_driver).
        type: dict
