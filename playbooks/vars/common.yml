---
# Without this, Ansible looks for a Python of its own choice, outside the environment that holds the libraries.
ansible_python_interpreter: "{{ hostvars[inventory_hostname].ansible_python_interpreter | default(ansible_playbook_python) }}"

__gpu_name: "{{ gpu_cluster | default('localhost', true) if inventory_hostname == 'localhost' else inventory_hostname }}"
__gpu_checked: "{{ __nodepools_checked.results | default([]) }}"
__gpu_applied: "{{ __nodepools_applied.results | default([]) | selectattr('pool', 'defined') | list }}"
__gpu_pools_pending: "{{ __gpu_checked | selectattr('pending') | list | length > 0 }}"
__gpu_pools_checked: "{{ __gpu_checked | map(attribute='pool') | select | list }}"
__gpu_pools: "{{ (__gpu_applied or __gpu_checked) | map(attribute='pool') | select | list }}"

# A rerun on a cluster that is at work is not red, and a node is bought only for a pool that is new.
__gpu_smoke_defaults:
  allow_untested: [busy, cordoned, asleep]
  registry: "{{ (gpu_driver | default('') | gpuready.k8s._parsed({})).registry | default('') }}"
  scale_from_zero: "{{ __gpu_applied | selectattr('created') | map(attribute='pool.name') | list }}"
