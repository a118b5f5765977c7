---
- name: Remove the given pools and what this collection installed
  hosts: "{{ 'gpu_clusters' if 'gpu_clusters' in groups else 'localhost' }}"
  connection: local
  gather_facts: false
  vars_files: [vars/common.yml]
  vars:
    nodepools_list: "{{ gpu_pools | default('') | gpuready.k8s._parsed([]) | map('combine', {'state': 'absent'}) | list }}"
    driver_options: "{{ gpu_driver | default('') | gpuready.k8s._parsed({}) | combine({'state': 'absent'}) }}"
    cluster_options: {state: absent}
    __gpu_deletes_cluster: "{{ (gpu_teardown_cluster | default('', true) | trim) == gpu_cluster | default(none) }}"
    __gpu_results: ["{{ ansible_failed_result | default({}) }}"]
  tasks:
    - name: Every stage, then the statistics whatever the outcome
      block:
        # This covers the roles' own argument checks, which would each cost a task.
        - name: Check the variables
          ansible.builtin.import_tasks: tasks/preflight.yml
          tags: [always]

        - name: Check the cluster before removing anything
          ansible.builtin.import_role:
            name: gpuready.k8s.cluster
            tasks_from: check
          when: __gpu_deletes_cluster and not ansible_check_mode
          tags: [cluster]

        - name: Check every pool before removing anything
          ansible.builtin.import_role:
            name: gpuready.k8s.nodepools
            tasks_from: check
          tags: [always]

        # Before the pools: the operator's uninstall hooks need a node to run on.
        - name: Driver
          ansible.builtin.import_role:
            name: gpuready.k8s.driver
            rolespec_validate: false
          vars:
            driver_pools: "{{ nodepools_list }}"
          tags: [driver]

        - name: Node pools
          ansible.builtin.import_role:
            name: gpuready.k8s.nodepools
            tasks_from: apply
          tags: [nodepools]

        - name: Cluster
          ansible.builtin.import_role:
            name: gpuready.k8s.cluster
            rolespec_validate: false
          when: __gpu_deletes_cluster
          tags: [cluster]
      rescue:
        - name: Keep the failure for the statistics
          ansible.builtin.import_tasks: tasks/stop.yml
          tags: [always]
      always:
        - name: Statistics
          ansible.builtin.import_tasks: tasks/stats.yml
          tags: [always]
