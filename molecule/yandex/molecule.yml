---
scenario:
  name: yandex
  test_sequence: [create, converge, idempotence, verify, side_effect, destroy]
