---
- name: Test, and show the table whatever the outcome
  block:
    - name: Run CUDA on every GPU node
      gpuready.k8s.gpu_smoke_test:
        __options: >-
          {{ lookup('gpuready.k8s._connection') | combine({'pools': smoke_test_pools or ''}, smoke_test_options) }}
      register: __smoke_test_result
  always:
    - name: Show the result by pool
      ansible.builtin.debug:
        msg: "{{ __smoke_test_result.table.splitlines() }}"
      when: __smoke_test_result.table is defined
