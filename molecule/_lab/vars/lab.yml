---
lab: "{{ lookup('file', lookup('env', 'MOLECULE_EPHEMERAL_DIRECTORY') ~ '/lab.json') | from_json }}"
lab_gke: "{{ lab.lab_gke }}"
lab_kubeconfig: "{{ lab.lab_kubeconfig }}"
lab_charts: "{{ lab.lab_charts }}"
lab_openstack: "{{ lab.lab_openstack }}"
lab_yandex: "{{ lab.lab_yandex }}"
lab_gdc: "{{ lab.lab_gdc }}"
lab_rafay: "{{ lab.lab_rafay }}"
