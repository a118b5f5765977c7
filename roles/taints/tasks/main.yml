---
- name: Taint and label the nodes
  gpuready.k8s.gpu_node_taint:
    __options: "{{ lookup('gpuready.k8s._connection') | combine(__taints_consent, taints_options) }}"
  when: taints_options | length > 0
