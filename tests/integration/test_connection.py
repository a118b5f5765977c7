import json
import sys

import pytest

from tests.lab.certificates import Authority
from tests.lab.control_plane import encoded
from tests.lab.machine import Machine
from tests.lab.programs import free_ports
from tests.tasks import Module

SECRET = "s3cret-t0ken-value"


@pytest.fixture
def probe(lab, tmp_path):
    lab.kubelets.add(Machine("gpu", 1, labels={"nvidia.com/gpu.present": "true"}))
    return Module("gpu_node_taint", tmp_path, taints=["unset-"])


def login_plugin(script):
    return {
        "exec": {"apiVersion": "client.authentication.k8s.io/v1", "command": sys.executable, "args": ["-c", script]}
    }


def test_every_way_to_name_the_cluster(lab, probe, tmp_path):
    plane = lab.plane
    token, ca = plane.tokens[0], str(plane.folder / "ca.pem")
    certificate, key = plane.authority.issue("CN=user,O=system:masters")
    credential = json.dumps(
        {"apiVersion": "client.authentication.k8s.io/v1", "kind": "ExecCredential", "status": {"token": token}}
    )
    windows_file = tmp_path / "saved-on-windows"
    windows_file.write_bytes(
        b"\xef\xbb\xbf" + json.dumps(plane.config({"token": token}), indent=1).replace("\n", "\r\n").encode()
    )
    ways = [
        {"kubeconfig": str(windows_file), "context": "", "host": ""},
        {
            "kubeconfig": plane.config(
                {"client-certificate-data": encoded(certificate), "client-key-data": encoded(key)}
            )
        },
        {"kubeconfig": json.dumps(plane.config({"token": token}))},
        {"kubeconfig": plane.config(login_plugin(f"print({credential!r})"))},
        {"host": plane.url, "api_key": token, "ca_cert": ca},
        {"host": plane.host, "api_key": token, "validate_certs": "no"},
        {"env": {"KUBECONFIG": plane.kubeconfig}},
        {"env": {"K8S_AUTH_HOST": plane.url, "K8S_AUTH_API_KEY": token, "K8S_AUTH_SSL_CA_CERT": ca}},
        {"kubeconfig": plane.kubeconfig, "env": {"K8S_AUTH_HOST": "https://127.0.0.1:1", "K8S_AUTH_API_KEY": "other"}},
    ]
    for way in ways:
        result = probe(**way)
        assert result["nodes"] == ["gpu"]
        assert token not in json.dumps(result) and encoded(key) not in json.dumps(result)


def test_the_first_kubeconfig_file_sets_the_context_as_with_kubectl(lab, probe, tmp_path):
    other = {
        "current-context": "other",
        "contexts": [{"name": "other", "context": {"cluster": "other"}}],
        "clusters": [{"name": "other", "cluster": {"server": "https://127.0.0.1:1"}}],
    }
    (tmp_path / "other").write_text(json.dumps(other))
    assert probe(env={"KUBECONFIG": f"{lab.plane.kubeconfig}:{tmp_path}/other"})["nodes"] == ["gpu"]


def test_each_failure_is_one_clear_message_without_secrets(lab, probe, tmp_path):
    plane, ca = lab.plane, str(lab.plane.folder / "ca.pem")
    (tmp_path / "other-ca").write_text(Authority().certificate)
    (tmp_path / "broken").write_text(f"users:\n- user:\n    token: {SECRET}: [\n")
    cases = [
        ("api_unreachable", "refused", {"host": f"https://127.0.0.1:{free_ports(1)[0]}", "api_key": SECRET}),
        (
            "api_unreachable",
            "CERTIFICATE_VERIFY_FAILED",
            {"host": plane.url, "api_key": SECRET, "ca_cert": str(tmp_path / "other-ca")},
        ),
        ("credentials_rejected", "401", {"kubeconfig": plane.config({"token": SECRET})}),
        (
            "credentials_rejected",
            "session expired",
            {"kubeconfig": plane.config(login_plugin("raise SystemExit('session ' + 'expired')"))},
        ),
        (
            "permission_denied",
            'cannot list resource "nodes"',
            {"host": plane.url, "api_key": plane.limited_token, "ca_cert": ca},
        ),
        ("invalid_kubeconfig", "line 3", {"kubeconfig": str(tmp_path / "broken")}),
        ("invalid_kubeconfig", "no file at /no/such/file", {"kubeconfig": "/no/such/file"}),
        ("invalid_kubeconfig", "nowhere", {"kubeconfig": plane.kubeconfig, "context": "nowhere"}),
        ("invalid_option", "https://", {"host": "http://cluster.invalid", "api_key": SECRET}),
        ("invalid_option", "provider: gke", {"gke": {"project": "acme", "access_token": SECRET}}),
        ("missing_dependency", "pip install 'kubernetes'", {"kubeconfig": plane.kubeconfig, "without": ["kubernetes"]}),
    ]
    for cause, words, arguments in cases:
        result = probe.fails(**arguments)
        assert result.causes == [cause] and words in result["msg"], result["msg"]
        assert SECRET not in json.dumps(result) and "Traceback" not in json.dumps(result)


def test_an_unknown_option_does_not_leak_the_kubeconfig(lab, probe):
    result = probe.fails(kubeconfig=lab.plane.config({"token": SECRET}), taint=["a:NoSchedule"])
    assert "Unsupported parameters" in result["msg"] and SECRET not in json.dumps(result)


def test_a_cloud_ignores_the_ambient_cluster_and_refuses_another_clusters_kubeconfig(gke, lab):
    gke.pool(gpu_type="t4")
    assert (
        len(gke.driver(env={"KUBECONFIG": lab.plane.kubeconfig, "K8S_AUTH_KUBECONFIG": lab.plane.kubeconfig})["nodes"])
        == 1
    )
    assert gke.smoke.fails(kubeconfig=lab.plane.kubeconfig).causes == ["wrong_cluster"]
    assert lab.plane.requests() == []
    assert gke.smoke(kubeconfig=gke.lab.plane.kubeconfig)["proven"]


@pytest.mark.parametrize("choice", ["private", "dns", None])
def test_gke_control_plane_endpoints(gke, choice):
    plane = gke.lab.plane
    gke.pool(gpu_type="t4")
    gke.state.document["endpoint"] = "127.0.0.1:1"
    gke.state.document["controlPlaneEndpointsConfig"] = {
        "ipEndpointsConfig": {"enabled": choice is not None, "privateEndpoint": plane.host},
        "dnsEndpointConfig": {"endpoint": plane.host},
    }
    options = gke.server.options(control_plane=choice)
    system_roots = {} if choice == "private" else {"SSL_CERT_FILE": str(plane.folder / "ca.pem")}
    assert len(gke.driver(gke=options, env=system_roots)["nodes"]) == 1
    if system_roots:
        assert "CERTIFICATE_VERIFY_FAILED" in gke.driver.fails(gke=options)["msg"]
