---
gpu_clusters:
  hosts:
    air-gapped:
      gpu_provider: gdc
      gpu_cluster: ml
      gpu_gdc: "{{ lab_gdc }}"
      gpu_kubeconfig: "{{ lab_kubeconfig }}"
      gpu_pools:
        - {name: whole, gpu_type: h100, gpus_per_node: 2}
        - {name: sliced, gpu_type: a100-80gb, mig: 2g.20gb}
      gpu_smoke: {namespace: project, image: harbor.invalid/ml/cuda-sample:1}
