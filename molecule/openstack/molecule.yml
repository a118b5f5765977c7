---
scenario:
  name: openstack
  test_sequence: [create, converge, idempotence, verify, side_effect, destroy]
