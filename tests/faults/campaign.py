"""What each seed stands for."""

import itertools
import random
import tempfile
from dataclasses import dataclass
from pathlib import Path

from .faults import FAULTS, Kill
from .jobs import JOBS
from .trial import Trial
from .worlds import WORLDS

# Of each cloud's jobs, how many meet a fault in one round of seeds. The slow faults meet few.
JOBS_PER_ROUND = {"kill": len(JOBS), "lost-reply": 4, "two-runs": 4, "restart": 1, "stalled-watch": 1, "rival": 1}
USUAL_JOBS_PER_ROUND = 2
# Their many writes are Helm's, and the same as on the plain cluster.
KILLED_ELSEWHERE = {("openstack", job) for job in ("driver", "driver-change", "driver-removal")}


@dataclass(frozen=True)
class Case:
    provider: str
    job: str
    fault: str

    def __str__(self):
        return f"{self.provider} {self.job} {self.fault}"


def _round(number):
    rng, cases = random.Random(number), []
    for provider, fault in itertools.product(WORLDS, FAULTS):
        jobs = [job for job in JOBS if JOBS[job].suits(WORLDS[provider], FAULTS[fault].needs)]
        if fault == Kill.name:
            jobs = [job for job in jobs if job != "broken-smoke" and (provider, job) not in KILLED_ELSEWHERE]
        # The plain cluster is quick to set up and has Helm's traffic, so all its jobs meet every fault.
        count = min(len(jobs), JOBS_PER_ROUND.get(fault, USUAL_JOBS_PER_ROUND)) if WORLDS[provider].pool else len(jobs)
        cases += [Case(provider, job, fault) for job in rng.sample(jobs, count)]
    rng.shuffle(cases)
    return cases


ROUND = len(_round(0))


def case_of(seed):
    return _round(seed // ROUND)[seed % ROUND]


def run_trial(servers, provider, job, fault):
    with tempfile.TemporaryDirectory() as folder, WORLDS[provider](servers, Path(folder)) as world:
        return Trial(world, JOBS[job](world), fault).run()


def trials(servers, case, seed):
    """One trial, or for a kill one at each write. A trial in which nothing was struck is left out if it is sound."""
    kind, rng = FAULTS[case.fault], random.Random(seed)

    def run(marks):
        return run_trial(servers, case.provider, case.job, kind(set(marks), rng))

    if kind is Kill:
        for write in itertools.count():
            trial = run([write])
            if trial.fault.struck or trial.breaches:
                yield trial
            if not trial.fault.struck:
                return
    marks = rng.sample(range(kind.span or JOBS[case.job].length), kind.most_strikes)
    trial = run(marks)
    if not (trial.fault.struck or trial.breaches) and (fitting := trial.fault.fitting):
        trial = run(mark % fitting for mark in marks)
    if trial.fault.struck or trial.breaches:
        yield trial
