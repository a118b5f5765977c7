---
- name: Check the pools
  gpuready.k8s.gpu_nodepool:
    __options: "{{ lookup('gpuready.k8s._connection') | combine(__nodepools_consent, nodepools_list[__nodepools_index]) }}"
  loop: "{{ __nodepools_names }}"
  loop_control:
    loop_var: __nodepools_name
    index_var: __nodepools_index
  check_mode: true
  diff: "{{ ansible_check_mode and ansible_diff_mode }}"
  changed_when: ansible_check_mode and __nodepools_checked.changed
  register: __nodepools_checked
