---
driver_daemonset_options: "{{ gpu_driver | default('') | gpuready.k8s._parsed({}) }}"
