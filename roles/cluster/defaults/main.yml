---
cluster_options: "{{ gpu_cluster_settings | default('') | gpuready.k8s._parsed({}) }}"
