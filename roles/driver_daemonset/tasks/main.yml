---
- name: Run the driver role with method daemonset
  ansible.builtin.import_role:
    name: gpuready.k8s.driver
  vars:
    driver_options: "{{ driver_daemonset_options | combine({'method': 'daemonset'}) }}"
