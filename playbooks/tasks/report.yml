---
- name: Report, if a folder is given
  when: gpu_report_dir | default('', true) | trim | length > 0 and not ansible_check_mode
  block:
    # With mistaken variables it is not known which cluster is meant.
    - name: Look at the GPUs for the reports
      gpuready.k8s.gpu_info:
        __options: "{{ lookup('gpuready.k8s._connection') | combine(gpu_audit | default('') | gpuready.k8s._parsed({})) }}"
      when: __gpu_is_site is defined and __gpu_refusal is not failed
      failed_when: false
      register: __gpu_last_look

    - name: Collect this cluster's results
      ansible.builtin.set_fact:
        __gpu_report:
          dest: "{{ gpu_report_dir | trim | expanduser | realpath }}"
          cluster:
            name: "{{ __gpu_name }}"
            results: "{{ __gpu_results + [__gpu_last_look] }}"
          host: "{{ inventory_hostname }}"

    # The last host of each folder writes for them all. A report changes no cluster.
    - name: Write the reports
      gpuready.k8s.gpu_report:
        dest: "{{ __gpu_report.dest }}"
        clusters: "{{ __gpu_reports | map(attribute='cluster') | list }}"
      vars:
        # On the controller, even if this cluster's tasks ran on a bastion.
        ansible_connection: local
        ansible_python_interpreter: "{{ ansible_playbook_python }}"
        __gpu_reports: >-
          {{ ansible_play_hosts_all | map('extract', hostvars) | selectattr('__gpu_report', 'defined')
          | map(attribute='__gpu_report') | selectattr('dest', '==', __gpu_report.dest) | list }}
      when: __gpu_reports[-1].host == inventory_hostname
      changed_when: false
