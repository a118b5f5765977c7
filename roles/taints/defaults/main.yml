---
taints_options: "{{ gpu_taints | default({}, true) }}"
