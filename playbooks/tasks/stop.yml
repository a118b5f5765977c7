---
# Only a rescue sets ansible_failed_result, and it takes a second failure to keep the host failed.
- name: Fail this cluster
  ansible.builtin.fail:
    msg: "Stopped at: {{ ansible_failed_task.name }}"
