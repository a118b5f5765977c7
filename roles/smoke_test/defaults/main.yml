---
smoke_test_options: "{{ gpu_smoke | default('') | gpuready.k8s._parsed({}) }}"
smoke_test_pools: []
