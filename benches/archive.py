#!/usr/bin/env python3
"""List a large archive beside the stock Argo Server on the same database, and archive a burst of workflows.

Needs root, the test cluster, Debian's PostgreSQL, and 3 GB under $TMPDIR. Fails if a budget is missed.
"""

import argparse
import json
import os
import signal
import socket
import statistics
import subprocess
import sys
import tempfile
import time
import urllib.error
import urllib.parse
import urllib.request
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

LEAST_SPEEDUP = 5
# A late page may cost this many times the first, which allows for noise.
MOST_LATE_COST = 1.5
LEAST_RATE = 100
MOST_MEMORY = 100 * 10**6

PAGE = 50
POSTGRES = "/usr/lib/postgresql/15/bin"
NOBODY = 65534
STATUS = "workflows.argoproj.io/workflow-archiving-status"
KUBECONFIG = Path(os.environ.get("CLUSTER_STATE", "/var/lib/test-cluster")) / "kubeconfig"
TOOLS = os.environ.get("CLUSTER_TOOLS", "/var/cache/test-cluster")
ENVIRONMENT = {"KUBECONFIG": str(KUBECONFIG), "PATH": f"{TOOLS}/bin:/usr/bin:/bin", "HOME": str(KUBECONFIG.parent)}
HTTP = urllib.request.build_opener(urllib.request.ProxyHandler({}))


@dataclass
class Database:
    port: int

    @property
    def client(self) -> list[str]:
        return f"{POSTGRES}/psql -qAtX -v ON_ERROR_STOP=1 -h 127.0.0.1 -p {self.port} postgres root".split()

    def sql(self, statements: str) -> str:
        return run(self.client, statements).strip()

    def answers(self) -> bool:
        return subprocess.run(self.client, input=b"SELECT 1", capture_output=True, check=False).returncode == 0


def run(command: list[str], text: str = "") -> str:
    return subprocess.check_output(command, input=text, env=ENVIRONMENT, text=True)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return int(listener.getsockname()[1])


def wait_until(what: str, holds: Callable[[], object]) -> None:
    deadline = time.monotonic() + 300
    while not holds():
        if time.monotonic() > deadline:
            sys.exit(f"gave up waiting for {what}")
        time.sleep(0.2)


@contextmanager
def running(command: list[str], user: int | None = None, stop: int = signal.SIGKILL) -> Iterator[int]:
    """Gives the process's id. If anything fails meanwhile, the end of its log is printed."""
    with tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, env=ENVIRONMENT, user=user, cwd="/")
        try:
            yield process.pid
        except BaseException:
            log.seek(0)
            print(f"{command[0]}: {log.read()[-1000:]}", file=sys.stderr)
            raise
        finally:
            process.send_signal(stop)
            process.wait()


@contextmanager
def database() -> Iterator[Database]:
    """It does not wait for the disk, so that it fills quickly."""
    with tempfile.TemporaryDirectory() as folder:
        os.chown(folder, NOBODY, NOBODY)
        port, data = free_port(), f"{folder}/data"
        create = f"{POSTGRES}/initdb -D {data} -U root --auth=trust --encoding=UTF8 --no-locale --no-sync"
        serve = f"{POSTGRES}/postgres -D {data} -h 127.0.0.1 -p {port} -k {folder} -F --shared_buffers=1GB"
        serve += " --wal_level=minimal --max_wal_senders=0 --max_wal_size=4GB --full_page_writes=off"
        found = Database(port)
        subprocess.run(create.split(), user=NOBODY, cwd=folder, stdout=subprocess.DEVNULL, check=True)
        with running(serve.split(), NOBODY, signal.SIGQUIT):
            wait_until("the database", found.answers)
            yield found


@contextmanager
def namespace(db: Database) -> Iterator[str]:
    """With the ConfigMap and the Secret that both servers read."""
    name = f"bench-{uuid.uuid4().hex[:8]}"
    block: dict[str, object] = {
        "host": "127.0.0.1",
        "port": db.port,
        "database": "postgres",
        "tableName": "argo_workflows",
    }
    block |= {key: {"name": "database", "key": key} for key in ("userNameSecret", "passwordSecret")}
    persistence = json.dumps({"archive": True, "postgresql": block})
    create = ["kubectl", "-n", name, "create"]
    run([*create, "namespace", name])
    try:
        run([*create, "configmap", "podreeve", f"--from-literal=persistence={persistence}"])
        run(
            [
                *create,
                "secret",
                "generic",
                "database",
                "--from-literal=userNameSecret=root",
                "--from-literal=passwordSecret=",
            ]
        )
        yield name
    finally:
        run(["kubectl", "delete", "namespace", name, "--wait=false"])


def finished(name: str, time: str, labels: dict[str, str]) -> dict[str, Any]:
    times = {"phase": "Succeeded", "startedAt": time, "finishedAt": time}
    return {
        "apiVersion": "argoproj.io/v1alpha1",
        "kind": "Workflow",
        "metadata": {"name": name, "labels": labels},
        "spec": {"entrypoint": "main", "templates": [{"name": "main", "suspend": {}}]},
        "status": times | {"nodes": {name: {"id": name, "name": name, "type": "Suspend"} | times}},
    }


def fill(db: Database, ns: str, rows: int, steps: int) -> None:
    """Two workflows start each second. One in 20 has each `team`, and one in 10,000 each `commit`."""
    numbers = f"generate_series(1, {rows}) AS numbers(seq)"
    start = "timestamp '2024-01-01' + seq / 2 * interval '1s'"
    stamp = f"""to_char({start}, 'YYYY-MM-DD"T"HH24:MI:SS"Z"')"""
    uid, name = "md5(concat(seq))", "concat('run-', seq)"
    labels = {"team": "concat('t', seq % 20)", "commit": "concat('c', seq % 10000)"}
    # What stands between two `|` is SQL.
    workflow = finished("|name|", "|stamp|", {key: f"|{key}|" for key in labels})
    workflow["metadata"] |= {"uid": "|uid|", "namespace": ns, "creationTimestamp": "|stamp|"}
    for step in range(1, steps):
        workflow["status"]["nodes"] |= finished(f"step-{step}", "2024-01-01T00:00:00Z", {})["status"]["nodes"]
    values = labels | {"name": name, "stamp": stamp, "uid": uid}
    text = "concat(" + ", ".join(values.get(part, f"'{part}'") for part in json.dumps(workflow).split("|")) + ")"
    statements = [
        "SET session_replication_role = replica",
        f"""INSERT INTO argo_archived_workflows (clustername, instanceid, uid, name, namespace, phase, workflow,
            startedat, finishedat, creationtimestamp) SELECT 'default', '', {uid}, {name}, '{ns}', 'Succeeded',
            {text}::jsonb, {start}, {start}, {start} FROM {numbers}""",
        *(
            f"INSERT INTO argo_archived_workflows_labels SELECT 'default', {uid}, '{key}', {value} FROM {numbers} ORDER BY 2"
            for key, value in labels.items()
        ),
        "VACUUM ANALYZE",
    ]
    db.sql(";\n".join(statements))


def burst(db: Database, ns: str, count: int, server: list[str]) -> tuple[float, int]:
    """Workflows archived a second, and the server's peak memory."""
    labels = {"workflows.argoproj.io/completed": "true", STATUS: "Pending"}
    items = [finished(f"burst-{index}", "2023-01-01T00:00:00Z", labels) for index in range(count)]
    run(["kubectl", "-n", ns, "create", "--validate=false", "-f", "-"], "\n".join(map(json.dumps, items)))
    pending = f"/apis/argoproj.io/v1alpha1/namespaces/{ns}/workflows?limit=1&labelSelector={STATUS}=Pending"
    began = time.monotonic()
    with running(server) as process:
        wait_until("the rows", lambda: int(db.sql("SELECT count(*) FROM podreeve_workflows")) == count)
        wait_until("the labels", lambda: not json.loads(run(["kubectl", "get", "--raw", pending]))["items"])
        seconds = time.monotonic() - began
        peak = int(Path(f"/proc/{process}/status").read_text().split("VmHWM:")[1].split()[0]) * 1024
    run(["kubectl", "delete", "--raw", f"/apis/argoproj.io/v1alpha1/namespaces/{ns}/workflows"])
    return count / seconds, peak


def by_api(port: int, ns: str, selector: str, token: str) -> Any:
    options = {"limit": PAGE, "labelSelector": selector, "continue": token}
    query = urllib.parse.urlencode({"namespace": ns} | {f"listOptions.{key}": it for key, it in options.items()})
    with HTTP.open(f"http://127.0.0.1:{port}/api/v1/archived-workflows?{query}") as answer:
        return json.load(answer)


def by_command(podreeve: str, url: str, ns: str, selector: str, token: str) -> Any:
    flags = [f"--database={url}", f"--limit={PAGE}", f"--continue={token}", *(["-l", selector] if selector else [])]
    command = [podreeve, "archive", "list", "-n", ns, "-o", "json", *flags]
    ran = subprocess.run(command, env=ENVIRONMENT, capture_output=True, text=True, check=True)
    return json.loads(ran.stdout) | {"metadata": {"continue": ran.stderr.partition("--continue ")[2].strip()}}


def status(port: int, ns: str) -> int:
    """That of the route, or 0 while nothing listens."""
    try:
        by_api(port, ns, "", "")
    except urllib.error.HTTPError as error:
        return error.code
    except OSError:
        return 0
    return 200


def milliseconds(ask: Callable[[], Any]) -> float:
    """The median of several requests, after one that warms the caches."""
    times = []
    for _ in range(10):
        began = time.monotonic()
        if not ask()["items"]:
            sys.exit("a page is empty")
        times.append(time.monotonic() - began)
    return 1000 * statistics.median(times[1:])


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("podreeve", nargs="?", default="target/dist/podreeve", help="an optimised build (%(default)s)")
    parser.add_argument("--argo", default="target/argo/bin/argo", help="which listens on every address (%(default)s)")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--steps", type=int, default=1, help="the nodes of each of those rows (%(default)s)")
    parser.add_argument("--burst", type=int, default=2000)
    options = parser.parse_args()
    podreeve, argo = os.path.abspath(options.podreeve), os.path.abspath(options.argo)
    with ExitStack() as stack:
        db = stack.enter_context(database())
        ns = stack.enter_context(namespace(db))
        our_port, their_port = free_port(), free_port()
        open_api = ["--auth-mode=server", "--secure=false"]
        server = [podreeve, "server", "-n", ns, "--managed-namespace", ns, f"--listen=127.0.0.1:{our_port}"]
        has_api = "--auth-mode" in run([podreeve, "server", "--help"])
        server += open_api if has_api else []
        tables = "SELECT 1 FROM information_schema.tables WHERE table_name = 'podreeve_attempts'"
        with running(server):
            wait_until("the tables", lambda: db.sql(tables))
        fill(db, ns, options.rows, options.steps)

        rate, peak = burst(db, ns, options.burst, server)
        print(f"archiving: {rate:.0f} workflows a second, in {peak / 1e6:.0f} MB", flush=True)
        missed = rate < LEAST_RATE or peak > MOST_MEMORY

        stack.enter_context(running(server))
        flags = ["-n", ns, "--namespaced", "--configmap=podreeve", f"--port={their_port}", *open_api]
        stack.enter_context(running([argo, "server", *flags]))
        wait_until("the servers", lambda: status(their_port, ns) == 200 and (not has_api or status(our_port, ns)))
        ours, theirs = partial(by_api, our_port, ns), partial(by_api, their_port, ns)
        if status(our_port, ns) != 200:
            print("Podreeve's times are those of `podreeve archive list`, with its start and its connection")
            ours = partial(by_command, podreeve, f"postgres://root@127.0.0.1:{db.port}/postgres", ns)

        # Each goes on with the token that it gave for the page before.
        late = str(options.rows * 9 // 10)
        queries = {"first page": ("", ""), "common label": ("team=t7", ""), "rare label": ("commit=c7", "")}
        taken = {}
        for name, (selector, offset) in (queries | {"late page": ("", late)}).items():
            tokens = [offset and ask("", offset)["metadata"]["continue"] for ask in (ours, theirs)]
            taken[name], stock = (milliseconds(partial(ask, selector, it)) for ask, it in zip((ours, theirs), tokens))
            print(f"{name}: {taken[name]:.1f} ms, Argo {stock:.1f} ms, {stock / taken[name]:.1f} times the speed")
            missed |= name in queries and stock / taken[name] < LEAST_SPEEDUP
        missed |= taken["late page"] > MOST_LATE_COST * taken["first page"]
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
