---
- name: From no GPUs to CUDA proven on every node
  ansible.builtin.import_playbook: playbooks/site.yml
