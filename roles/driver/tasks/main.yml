---
- name: Manage the GPU driver
  gpuready.k8s.gpu_driver_install:
    __options: "{{ lookup('gpuready.k8s._connection') | combine(__driver_base, driver_options) }}"
