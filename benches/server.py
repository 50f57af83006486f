#!/usr/bin/env -S python3 -B
"""List many workflows beside the stock Argo Server, and measure the server's memory, idle and with open streams.

Needs the test cluster. Fails if a budget is missed.
"""

import argparse
import json
import os
import statistics
import sys
import time
import urllib.request
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from archive import HTTP, finished, free_port, run, running, wait_until

LEAST_SPEEDUP = 3
MOST_IDLE_MEMORY = 50 * 10**6
MOST_STREAMING_MEMORY = 150 * 10**6

# What `argo list` asks for.
LIST_FIELDS = (
    "metadata,items.metadata,items.spec,items.status.phase,items.status.message,items.status.finishedAt,"
    "items.status.startedAt,items.status.estimatedDuration,items.status.progress"
)


@dataclass
class Client:
    port: int
    namespace: str
    token: str

    def open(self, route: str, query: str = "") -> Any:
        url = f"http://127.0.0.1:{self.port}/api/v1/{route}/{self.namespace}?{query}"
        return HTTP.open(urllib.request.Request(url, headers={"Authorization": f"Bearer {self.token}"}), timeout=300)

    def count(self) -> int:
        """How many workflows it lists, or -1 while it does not answer."""
        try:
            with self.open("workflows", "fields=items.metadata.name") as answer:
                return len(json.load(answer)["items"] or [])
        except OSError:
            return -1

    def list_times(self, query: str) -> list[float]:
        """In milliseconds, until the last byte."""
        times = []
        for _ in range(6):
            began = time.monotonic()
            with self.open("workflows", query) as answer:
                answer.read()
            times.append(1000 * (time.monotonic() - began))
        return times


@contextmanager
def namespace() -> Iterator[tuple[str, str]]:
    """Its name, and the token of a user who may read its workflows."""
    name = f"bench-{uuid.uuid4().hex[:8]}"
    create = ["kubectl", "-n", name, "create"]
    run([*create, "namespace", name])
    try:
        run([*create, "configmap", "podreeve"])
        run([*create, "serviceaccount", "reader"])
        run([*create, "role", "reader", "--verb=get,list,watch", "--resource=workflows.argoproj.io"])
        run([*create, "rolebinding", "reader", "--role=reader", f"--serviceaccount={name}:reader"])
        yield name, run([*create, "token", "reader"]).strip()
    finally:
        run(["kubectl", "delete", "namespace", name, "--wait=false"])


def fill(ns: str, count: int, steps: int) -> None:
    stamp, labels = "2024-01-01T00:00:00Z", {"workflows.argoproj.io/completed": "true"}
    items = [finished(f"run-{index}", stamp, labels) for index in range(count)]
    for item in items:
        for step in range(1, steps):
            item["status"]["nodes"] |= finished(f"step-{step}", stamp, {})["status"]["nodes"]
    run(["kubectl", "-n", ns, "create", "--validate=false", "-f", "-"], "\n".join(map(json.dumps, items)))


def resident(process: int) -> int:
    return int(Path(f"/proc/{process}/status").read_text().split("VmRSS:")[1].split()[0]) * 1024


def streaming_memory(client: Client, process: int, count: int) -> int:
    """With this many watches of one workflow, each of which has had its first message."""
    with ExitStack() as streams:
        for _ in range(count):
            watch = client.open("workflow-events", "listOptions.fieldSelector=metadata.name%3Drun-0")
            if "result" not in json.loads(streams.enter_context(watch).readline()):
                sys.exit("a watch has failed")
        return resident(process)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("podreeve", nargs="?", default="target/dist/podreeve", help="an optimised build (%(default)s)")
    parser.add_argument("--argo", default="target/argo/bin/argo", help="which listens on every address (%(default)s)")
    parser.add_argument("--workflows", type=int, default=5000)
    parser.add_argument("--steps", type=int, default=3, help="the nodes of each workflow (%(default)s)")
    parser.add_argument("--streams", type=int, default=200)
    options = parser.parse_args()
    with ExitStack() as stack:
        ns, token = stack.enter_context(namespace())
        ours, theirs = Client(free_port(), ns, token), Client(free_port(), ns, token)
        common = ["server", "-n", ns, "--managed-namespace", ns, "--auth-mode=client", "--secure=false"]
        podreeve = [os.path.abspath(options.podreeve), *common, f"--listen=127.0.0.1:{ours.port}"]
        process = stack.enter_context(running(podreeve))
        wait_until("our server", lambda: ours.count() == 0)
        fill(ns, options.workflows, options.steps)

        idle = resident(process)
        streaming = streaming_memory(ours, process, options.streams)
        print(f"memory: {idle / 1e6:.0f} MB idle, {streaming / 1e6:.0f} MB with {options.streams} streams", flush=True)
        missed = idle > MOST_IDLE_MEMORY or streaming > MOST_STREAMING_MEMORY

        argo = [os.path.abspath(options.argo), *common, "--namespaced", "--configmap=podreeve", f"--port={theirs.port}"]
        stack.enter_context(running(argo))
        wait_until("Argo's server", lambda: theirs.count() == options.workflows)
        for name, query in {"whole": "", "as `argo list`": f"fields={LIST_FIELDS}"}.items():
            times = [client.list_times(query) for client in (ours, theirs)]
            own, stock = (statistics.median(it[1:]) for it in times)
            first = f"the first took {times[0][0]:.0f} ms"
            print(f"{name}: {own:.0f} ms ({first}), Argo {stock:.0f} ms, {stock / own:.1f} times the speed", flush=True)
            missed |= stock / own < LEAST_SPEEDUP
        if ours.count() != options.workflows:
            sys.exit("our list is not whole")
        print(f"memory after the lists: {resident(process) / 1e6:.0f} MB")
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
