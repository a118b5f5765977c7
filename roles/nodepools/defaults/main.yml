---
nodepools_list: "{{ gpu_pools | default([], true) }}"
