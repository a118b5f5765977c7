---
- name: Check the cluster
  gpuready.k8s.gpu_cluster:
    __options: "{{ lookup('gpuready.k8s._connection') | combine(__cluster_consent, cluster_options) }}"
  check_mode: true
  diff: false
  changed_when: false
