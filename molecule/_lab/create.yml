---
- name: Start the lab
  hosts: localhost
  connection: local
  gather_facts: false
  tasks:
    - name: Start it in the background
      ansible.builtin.command:
        argv: ["{{ ansible_playbook_python }}", -m, tests.lab.background, start]
        chdir: "{{ lookup('env', 'MOLECULE_PROJECT_DIRECTORY') }}"
      changed_when: true
