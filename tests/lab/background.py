"""`start` and `stop` a scenario's lab between Molecule's steps. It also ends when Molecule does, on Ctrl-C too."""

import fcntl
import os
import subprocess
import sys
import time
from pathlib import Path

from .programs import until
from .scenarios import scenario_lab

FOLDER = Path(os.environ["MOLECULE_EPHEMERAL_DIRECTORY"])
VARIABLES, LOCK, LOG = (FOLDER / name for name in ("lab.json", "lab.lock", "lab.log"))


def molecule_pid():
    """The nearest ancestor that is Molecule."""
    pid = os.getpid()
    while pid > 1:
        described = subprocess.run(
            ["ps", "-o", "ppid=,args=", "-p", str(pid)], capture_output=True, text=True, check=True
        )
        parent, *command = described.stdout.split()
        if any(Path(word).name == "molecule" for word in command[:3]):
            return pid
        pid = int(parent)
    sys.exit("this is for Molecule to run")


def lives(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return False
    return True


def serve(molecule):
    with LOCK.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        with scenario_lab(os.environ["MOLECULE_SCENARIO_NAME"]) as folder:
            VARIABLES.symlink_to(folder / "lab.json")
            while VARIABLES.exists() and lives(int(molecule)):
                time.sleep(0.1)


def start():
    stop()
    command = [sys.executable, "-m", __spec__.name, "serve", str(molecule_pid())]
    with LOG.open("w") as log:
        server = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log, start_new_session=True)
    until(lambda: VARIABLES.exists() or server.poll() is not None, "the lab", 600)
    if not VARIABLES.exists():
        sys.exit(LOG.read_text())


def stop():
    VARIABLES.unlink(missing_ok=True)
    with LOCK.open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)


if __name__ == "__main__":
    {"start": start, "stop": stop, "serve": serve}[sys.argv[1]](*sys.argv[2:])
