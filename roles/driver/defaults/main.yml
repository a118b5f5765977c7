---
driver_options: "{{ gpu_driver | default('') | gpuready.k8s._parsed({}) }}"
driver_pools: []
