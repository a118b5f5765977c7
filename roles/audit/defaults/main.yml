---
audit_options: "{{ gpu_audit | default({}, true) }}"
