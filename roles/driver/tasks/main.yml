---
- name: Manage the GPU driver
  gpuready.k8s.gpu_driver_install:
  module_defaults:
    gpuready.k8s.gpu_driver_install: "{{ lookup('gpuready.k8s._connection') | combine(__driver_base, driver_options) }}"
