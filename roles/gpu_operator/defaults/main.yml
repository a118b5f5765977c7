---
gpu_operator_options: "{{ gpu_driver | default('') | gpuready.k8s._parsed({}) }}"
