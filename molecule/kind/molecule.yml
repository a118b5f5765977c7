---
ansible:
  playbooks:
    converge: ../kind/converge.yml
    verify: ../kind/verify.yml
scenario:
  name: kind
