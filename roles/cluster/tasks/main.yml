---
- name: Manage the cluster
  gpuready.k8s.gpu_cluster:
  module_defaults:
    gpuready.k8s.gpu_cluster: "{{ lookup('gpuready.k8s._connection') | combine(__cluster_consent, cluster_options) }}"
  register: __cluster_result
