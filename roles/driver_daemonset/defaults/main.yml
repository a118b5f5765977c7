---
driver_daemonset_options: "{{ gpu_driver | default({}, true) }}"
