---
__nodepools_consent:
  allow_disruption: "{{ gpu_allow_disruption | default('') }}"
# Ansible prints a loop's items unmasked, and a pool's options can hold secrets.
__nodepools_names: "{{ nodepools_list | map(attribute='name', default='') | list }}"
