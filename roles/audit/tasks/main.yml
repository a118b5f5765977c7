---
- name: Look at the GPUs
  gpuready.k8s.gpu_info:
    __options: "{{ lookup('gpuready.k8s._connection') | combine(audit_options) }}"
  register: __audit_result

- name: Show the outcome, and fail if the cluster is unhealthy
  ansible.builtin.debug:
    msg: "{{ __audit_result.msg.splitlines() }}"
  failed_when: not __audit_result.healthy
