---
- name: GKE clusters that Rafay manages
  ansible.builtin.import_playbook: site.yml
  vars:
    __gpu_playbook_provider: rafay
