---
smoke_test_options: "{{ gpu_smoke | default({}, true) }}"
smoke_test_pools: []
