---
- name: Audit the GPUs, with read-only rights
  hosts: "{{ 'gpu_clusters' if 'gpu_clusters' in groups else 'localhost' }}"
  connection: local
  gather_facts: false
  vars_files: [vars/common.yml]
  vars:
    __gpu_results: ["{{ __audit_result | default(ansible_failed_result) | default({}) }}"]
  tasks:
    - name: The audit, then the reports whatever the outcome
      block:
        - name: Check the variables
          ansible.builtin.import_tasks: tasks/preflight.yml
          tags: [always]

        - name: Audit
          ansible.builtin.import_role:
            name: gpuready.k8s.audit
          tags: [audit]
      rescue:
        - name: Keep the failure for the reports
          ansible.builtin.import_tasks: tasks/stop.yml
          tags: [always]
      always:
        - name: Statistics
          ansible.builtin.import_tasks: tasks/stats.yml
          tags: [always]

        - name: Reports
          ansible.builtin.import_tasks: tasks/report.yml
          tags: [always]
