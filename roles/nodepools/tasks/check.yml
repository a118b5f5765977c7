---
- name: Check the pools
  gpuready.k8s.gpu_nodepool:
  module_defaults:
    gpuready.k8s.gpu_nodepool: "{{ lookup('gpuready.k8s._connection') | combine(__nodepools_consent, __nodepools_pool) }}"
  loop: "{{ nodepools_list }}"
  loop_control:
    loop_var: __nodepools_pool
    label: "{{ __nodepools_pool.name | default('') }}"
  check_mode: true
  diff: "{{ ansible_check_mode and ansible_diff_mode }}"
  changed_when: ansible_check_mode and __nodepools_checked.changed
  register: __nodepools_checked
