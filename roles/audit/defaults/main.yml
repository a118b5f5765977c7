---
audit_options: "{{ gpu_audit | default('') | gpuready.k8s._parsed({}) }}"
