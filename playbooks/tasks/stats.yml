---
- name: Publish this cluster's outcome
  ansible.builtin.set_stats:
    data:
      gpuready_clusters: "{{ __gpu_results | gpuready.k8s._stats(__gpu_name) }}"
