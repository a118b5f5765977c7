"""The floor: the fewest API calls that do the work, from sixteen threads, with no checks and no error handling.

python floor.py KUBECONFIG taint KEY
python floor.py KUBECONFIG smoke
"""

import base64
import json
import ssl
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import urllib3

PODS = "/api/v1/namespaces/default/pods"
config = json.loads(Path(sys.argv[1]).read_text())
cluster = config["clusters"][0]["cluster"]
context = ssl.create_default_context(cadata=base64.b64decode(cluster["certificate-authority-data"]).decode())
context.verify_flags &= ~ssl.VERIFY_X509_STRICT
pool = urllib3.PoolManager(maxsize=17, ssl_context=context)
threads = ThreadPoolExecutor(16)


def call(method, path, body=None, **options):
    kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
    headers = {"Authorization": f"Bearer {config['users'][0]['user']['token']}", "Content-Type": kind}
    reply = pool.request(method, cluster["server"] + path, body=body and json.dumps(body), headers=headers, **options)
    assert reply.status < 300, reply.data
    return reply


def taint(nodes, key):
    def add(node):
        taints = [*node["spec"].get("taints", []), {"key": key, "effect": "NoSchedule"}]
        patch = {"metadata": {"resourceVersion": node["metadata"]["resourceVersion"]}, "spec": {"taints": taints}}
        call("PATCH", f"/api/v1/nodes/{node['metadata']['name']}", patch)

    list(threads.map(add, [node for node in nodes if key not in str(node["spec"].get("taints"))]))


def smoke(nodes):
    def start(name):
        container = {"name": "cuda", "image": "cuda-sample", "resources": {"limits": {"nvidia.com/gpu": 1}}}
        term = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [name]}]}
        affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}
        spec = {"restartPolicy": "Never", "affinity": affinity, "containers": [container]}
        call("POST", PODS, {"metadata": {"name": name, "labels": {"app": "smoke"}}, "spec": spec})

    def finish(name):
        assert b"Test PASSED" in call("GET", f"{PODS}/{name}/log").data
        call("DELETE", f"{PODS}/{name}?gracePeriodSeconds=0")

    events = call("GET", f"{PODS}?watch=true&resourceVersion=0&labelSelector=app%3Dsmoke", preload_content=False)
    started, finishing = threads.map(start, [node["metadata"]["name"] for node in nodes]), {}
    for pod in (json.loads(line)["object"] for line in events):
        if pod["status"]["phase"] == "Succeeded" and (name := pod["metadata"]["name"]) not in finishing:
            finishing[name] = threads.submit(finish, name)
        if len(finishing) == len(nodes):
            break
    assert len(list(started)) == len(finishing)
    for work in finishing.values():
        work.result()


{"taint": taint, "smoke": smoke}[sys.argv[2]](call("GET", "/api/v1/nodes").json()["items"], *sys.argv[3:])
