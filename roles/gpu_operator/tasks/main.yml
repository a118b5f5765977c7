---
- name: Run the driver role with method operator
  ansible.builtin.import_role:
    name: gpuready.k8s.driver
  vars:
    driver_options: "{{ gpu_operator_options | combine({'method': 'operator'}) }}"
