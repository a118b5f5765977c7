---
- name: From no GPUs to CUDA proven on every node
  hosts: "{{ 'gpu_clusters' if 'gpu_clusters' in groups else 'localhost' }}"
  connection: local
  gather_facts: false
  vars_files: [vars/common.yml]
  vars:
    __gpu_results: ["{{ ansible_failed_result | default({}) }}", "{{ __smoke_test_result | default({}) }}"]
    __gpu_is_site: true
  tasks:
    - name: Every stage, then the reports whatever the outcome
      block:
        # This covers the roles' own argument checks, which would each cost a task.
        - name: Check the variables
          ansible.builtin.import_tasks: tasks/preflight.yml
          tags: [always]

        - name: Cluster
          ansible.builtin.import_role:
            name: gpuready.k8s.cluster
            rolespec_validate: false
          when: gpu_cluster_settings | default('') | gpuready.k8s._parsed is not none
          tags: [cluster]

        - name: Stop where check mode has no cluster to look at
          ansible.builtin.meta: end_host
          when: ansible_check_mode and __cluster_result.cluster_info.status | default('') == 'planned'
          tags: [cluster]

        # The later stages need this too, to know which pools are this inventory's.
        - name: Check every pool before changing any
          ansible.builtin.import_role:
            name: gpuready.k8s.nodepools
            tasks_from: check
          tags: [always]

        - name: Check the driver before buying nodes for it
          ansible.builtin.import_role:
            name: gpuready.k8s.driver
            tasks_from: check
          vars:
            driver_pools: "{{ __gpu_pools_checked }}"
          when: not ansible_check_mode and __gpu_pools_pending and __gpu_pools_checked | length > 0
          tags: [nodepools]

        - name: Node pools
          ansible.builtin.import_role:
            name: gpuready.k8s.nodepools
            tasks_from: apply
          tags: [nodepools]

        # Before the taints: on a plain cluster, only the operator's discovery shows which nodes have GPUs.
        - name: Driver
          ansible.builtin.import_role:
            name: gpuready.k8s.driver
            rolespec_validate: false
          vars:
            driver_pools: "{{ __gpu_pools }}"
          tags: [driver]

        - name: Taints
          ansible.builtin.import_role:
            name: gpuready.k8s.taints
            rolespec_validate: false
          tags: [taints]

        - name: Smoke test
          ansible.builtin.import_role:
            name: gpuready.k8s.smoke_test
            rolespec_validate: false
          vars:
            smoke_test_pools: "{{ __gpu_pools }}"
            smoke_test_options: "{{ __gpu_smoke_defaults | combine(gpu_smoke | default('') | gpuready.k8s._parsed({})) }}"
          tags: [smoke_test]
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
