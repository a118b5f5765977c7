---
- name: Stop the lab
  hosts: localhost
  connection: local
  gather_facts: false
  tasks:
    - name: Stop it and wait until it is gone
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, tests.lab.background, stop]
        chdir: "{{ lookup('env', 'MOLECULE_PROJECT_DIRECTORY') }}"
      changed_when: true
