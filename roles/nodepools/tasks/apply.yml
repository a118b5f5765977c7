---
- name: Change the pools
  gpuready.k8s.gpu_nodepool:
    __options: "{{ lookup('gpuready.k8s._connection') | combine(__nodepools_consent, nodepools_list[__nodepools_index]) }}"
  loop: "{{ __nodepools_names }}"
  loop_control:
    loop_var: __nodepools_name
    index_var: __nodepools_index
  when: not ansible_check_mode and __nodepools_checked.results | selectattr('pending') | list | length > 0
  register: __nodepools_applied
