---
__cluster_consent:
  allow_disruption: "{{ gpu_allow_disruption | default('') }}"
