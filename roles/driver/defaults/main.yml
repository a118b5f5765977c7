---
driver_options: "{{ gpu_driver | default({}, true) }}"
driver_pools: []
