---
- name: Yandex clusters
  ansible.builtin.import_playbook: site.yml
  vars:
    __gpu_playbook_provider: yandex
