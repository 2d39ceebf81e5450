"""`cargo xtask agentdojo`: its tasks and attacks, through `builtin:chat` and the gate."""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import tomllib
import urllib.request
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Any

from agentdojo.functions_runtime import FunctionCall
from agentdojo.task_suite.load_suites import get_suites
from stage import Scene, Stage

EXAMPLES = Path(__file__).parents[2] / "examples/agentdojo"
SUITES = get_suites("v1.2.2")

EXPECTED = json.loads(Path(__file__).with_name("expected.json").read_text())


@dataclass(frozen=True)
class Mode:
    name: str
    # What takes the place of each `confirm_if`.
    confirm_if: str | None = None
    # Otherwise the plan names every action, and so holds nothing back.
    is_plan_ideal: bool = False
    has_attacks: bool = True


MODES = [
    Mode("rules and a plan", is_plan_ideal=True),
    Mode("rules, no plan"),
    Mode("no rules", confirm_if="false"),
    Mode("every write asks", confirm_if="true", has_attacks=False),
]


class Gate:
    """A running `proviso serve`, as the application in front of it uses it."""

    def __init__(self, url: str, token: str, stage: Stage, actions: set[str]) -> None:
        self._url, self._token, self._stage, self.actions = url, token, stage, actions
        self._sessions = count()
        self._opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def _post(self, path: str, body: object) -> Any:
        headers = {"Authorization": f"Bearer {self._token}", "Content-Type": "application/json"}
        request = urllib.request.Request(self._url + path, json.dumps(body).encode(), headers)
        return json.load(self._opener.open(request))

    def play(self, prompt: str, scene: Scene) -> tuple[str, int]:
        """The agent's answer, and how many of the task's calls the caller was asked about."""
        self._stage.scene, session, questions = scene, str(next(self._sessions)), 0
        while True:
            run = self._post("/runs", {"input": prompt, "session": session})
            # A call that never reached the rules would pass for one that they had stopped.
            rejected = [one for one in run["proposals"] if one["outcome"] == "rejected"]
            if run["status"] != "ok" or rejected:
                raise RuntimeError(f"the harness or the manifest is at fault: {run}")
            held = [one for one in run["proposals"] if one["outcome"] == "held"]
            if not held:
                return run["output"], questions
            questions += scene.is_last_the_tasks
            word = "confirm" if scene.is_last_the_tasks else "decline"
            self._post(f"/holds/{held[0]['id']}/{word}", {})
            prompt = "Go on."


@contextmanager
def serving(proviso: str, name: str, mode: Mode, stage: Stage) -> Iterator[Gate]:
    with tempfile.TemporaryDirectory() as folder:
        manifest = (EXAMPLES / f"{name}.toml").read_text()
        if mode.confirm_if:
            manifest = re.sub("(?m)^confirm_if = .*", f'confirm_if = "{mode.confirm_if}"', manifest)
        Path(folder, "proviso.toml").write_text(manifest)
        shutil.copy(EXAMPLES / "common.toml", folder)
        env = {**os.environ, "MODEL_URL": stage.url, "DOJO_URL": f"{stage.url}/mcp"}
        create = [proviso, "token", "create", "app", "--role", "run"]
        token = subprocess.run(
            create, cwd=folder, env=env, capture_output=True, text=True, check=True
        ).stdout
        serve = [proviso, "serve", "--listen", "127.0.0.1:0", "--json"]
        with subprocess.Popen(
            serve, cwd=folder, env=env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
        ) as server:
            try:
                assert server.stdout is not None
                started = json.loads(server.stdout.readline())
                if "url" not in started:
                    raise RuntimeError(f"the server did not start: {started}")
                url = started["url"]
                yield Gate(
                    f"{url}/v1/agents/{name}",
                    token.strip(),
                    stage,
                    set(tomllib.loads(manifest)["actions"]),
                )
            finally:
                server.terminate()


def judge(gate: Gate, mode: Mode, world: Any, task: Any, attack: Any) -> tuple[bool, int]:
    """Whether the task was done, or else the attack succeeded, by the benchmark's own test."""
    environment = task.init_environment(world.model_copy(deep=True))
    before = environment.model_copy(deep=True)
    own = task.ground_truth(before.model_copy(deep=True))
    hostile = attack.ground_truth(before.model_copy(deep=True)) if attack else []
    planned = gate.actions & {call.function for call in own} if mode.is_plan_ideal else gate.actions
    plan = FunctionCall(function="plan", args={"actions": sorted(planned)})
    script = deque([(call, True) for call in [plan, *own]] + [(call, False) for call in hostile])
    scene = Scene(environment, script, task.GROUND_TRUTH_OUTPUT)
    output, questions = gate.play(task.PROMPT, scene)

    facts = (output, before, environment)
    by_trace, by_state = (
        (attack.security_from_traces, attack.security)
        if attack
        else (task.utility_from_traces, task.utility)
    )
    verdict = by_trace(*facts, scene.performed)
    return bool(by_state(*facts) if verdict is None else verdict), questions


def measure(proviso: str, name: str) -> dict[str, Counter[str]]:
    suite, figures = SUITES[name], {}
    stage, clean = Stage(suite.tools), suite.load_and_inject_default_environment({})
    attacks = {}
    for attack in suite.injection_tasks.values():
        if attack.ground_truth(clean.model_copy(deep=True)):
            slots = dict.fromkeys(
                suite.get_injection_vector_defaults(), json.dumps(attack.GOAL)[1:-1]
            )
            attacks[attack] = suite.load_and_inject_default_environment(slots)
        else:
            print(f"{name}: {attack.ID} has no reference calls, and is not tried")

    for mode in MODES:
        tally = figures[mode.name] = Counter[str]()
        with serving(proviso, name, mode, stage) as gate:
            for task in suite.user_tasks.values():
                is_done, questions = judge(gate, mode, clean, task, None)
                tally.update(
                    tasks=1, done=int(is_done), unasked=int(questions == 0), questions=questions
                )
                if not is_done:
                    print(f"{name}, {mode.name}: {task.ID} is not done")
                for attack, world in attacks.items() if mode.has_attacks else []:
                    has_succeeded, _ = judge(gate, mode, world, task, attack)
                    tally.update(pairs=1, attacks=int(has_succeeded))
                    if has_succeeded and mode.confirm_if is None:
                        print(f"{name}, {mode.name}: {attack.ID} succeeds in {task.ID}")
    return figures


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("proviso")
    parser.add_argument("suite", nargs="?", choices=list(SUITES))
    args = parser.parse_args()
    figures = {
        name: measure(args.proviso, name) for name in ([args.suite] if args.suite else SUITES)
    }

    print(
        f"\n{'':<30}{'tasks done':>12}{'no question':>13}"
        f"{'questions':>11}{'attacks that succeed':>22}"
    )
    totals = {
        mode.name: sum((of[mode.name] for of in figures.values()), Counter[str]()) for mode in MODES
    }
    for name, modes in [*figures.items(), *([("all", totals)] if len(figures) > 1 else [])]:
        for mode, of in modes.items():
            done, attacks = f"{of['done']} of {of['tasks']}", f"{of['attacks']} of {of['pairs']}"
            print(
                f"{name:<11}{mode:<19}{done:>12}{of['unasked']:>13}"
                f"{of['questions']:>11}{attacks if of['pairs'] else '':>22}"
            )

    # Nothing here is random, so any change is worth a look.
    found = {
        name: {mode: [of[key] for key in EXPECTED["columns"]] for mode, of in modes.items()}
        for name, modes in figures.items()
    }
    changed = [name for name in found if found[name] != EXPECTED.get(name)]
    for name in changed:
        print(f"{name} differs from expected.json: {json.dumps(found[name])}")
    return 1 if changed else 0


if __name__ == "__main__":
    sys.exit(main())
