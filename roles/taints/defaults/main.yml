---
taints_options: "{{ gpu_taints | default('') | gpuready.k8s._parsed({}) }}"
