---
cluster_options: "{{ gpu_cluster_settings | default({}, true) }}"
