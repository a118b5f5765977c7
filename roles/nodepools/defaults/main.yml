---
nodepools_list: "{{ gpu_pools | default('') | gpuready.k8s._parsed([]) }}"
