---
- name: Manage the cluster
  gpuready.k8s.gpu_cluster:
    __options: "{{ lookup('gpuready.k8s._connection') | combine(__cluster_consent, cluster_options) }}"
  register: __cluster_result
