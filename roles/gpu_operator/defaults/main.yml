---
gpu_operator_options: "{{ gpu_driver | default({}, true) }}"
