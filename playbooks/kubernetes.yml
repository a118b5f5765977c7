---
- name: Clusters that are reached by kubeconfig
  ansible.builtin.import_playbook: site.yml
  vars:
    __gpu_playbook_provider: kubernetes
