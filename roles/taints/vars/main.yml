---
__taints_consent:
  allow_disruption: "{{ gpu_allow_disruption | default('') }}"
