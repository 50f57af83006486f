#!/usr/bin/env python3
"""Pass a large file and many small ones through a two-step workflow, beside `tar | gzip` and an S3 client.

Needs the test cluster's S3 server, the `aws` program, and 10 GB under $TMPDIR. Fails if a budget is missed.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import uuid
from contextlib import suppress
from pathlib import Path

ENDPOINT = "127.0.0.1:19000"
BUCKET = "my-bucket"
USER, PASSWORD = "admin", "password"
LEAST_SPEED = 0.8
MOST_MEMORY = 64 * 10**6

# Each makes `data`. Base64 of noise compresses a little, and slowly, as most real data does.
NOISE = "base64 /dev/urandom | head -c"
LOADS = {
    "2 GB file": f"{NOISE} 2000000000 >data",
    "50,000 files": f"mkdir data; {NOISE} 100000000 | split -b 2000 -a 4 - data/",
}
DIGEST = "find data -type f | sort | xargs cat | cksum"


def shell(script: str, folder: Path) -> str:
    credentials = {"AWS_ACCESS_KEY_ID": USER, "AWS_SECRET_ACCESS_KEY": PASSWORD, "AWS_DEFAULT_REGION": "us-east-1"}
    environment = os.environ | credentials | {"AWS_EC2_METADATA_DISABLED": "true"}
    return subprocess.check_output(["bash", "-ec", script], cwd=folder, env=environment, text=True)


def by_hand(make: str, key: str, folder: Path) -> float:
    """Seconds to pack, upload, download and unpack."""
    copy = f"aws --endpoint-url http://{ENDPOINT} s3 cp --quiet"
    shell(f"{make}; mkdir back", folder)
    began = time.monotonic()
    shell(f"set -o pipefail; tar -c data | gzip | {copy} - s3://{BUCKET}/{key}", folder)
    shell(f"set -o pipefail; {copy} s3://{BUCKET}/{key} - | gunzip | tar -x -C back", folder)
    seconds = time.monotonic() - began
    shell("rm -r data back", folder)
    return seconds


def manifests(make: str, key: str) -> str:
    s3 = {"endpoint": ENDPOINT, "insecure": True, "bucket": BUCKET, "key": key}
    s3 |= {"accessKeySecret": {"name": "s3", "key": "id"}, "secretKeySecret": {"name": "s3", "key": "key"}}

    def template(name: str, side: str, script: str) -> dict[str, object]:
        container = {"image": "busybox", "workingDir": "/work", "command": ["sh", "-ec", script]}
        return {
            "name": name,
            side: {"artifacts": [{"name": "data", "path": "/work/data", "s3": s3}]},
            "container": container,
        }

    templates = [
        {"name": "main", "steps": [[{"name": name, "template": name}] for name in ("make", "read")]},
        template("make", "outputs", f"{make}; {DIGEST}; date +%s.%N"),
        template("read", "inputs", f"date +%s.%N; {DIGEST}"),
    ]
    workflow = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Workflow", "metadata": {"name": "bench"}}
    secret = {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": "s3"},
        "stringData": {"id": USER, "key": PASSWORD},
    }
    return f"{json.dumps(workflow | {'spec': {'entrypoint': 'main', 'templates': templates}})}\n---\n{json.dumps(secret)}\n"


def carriers_peak(process: int) -> int:
    """The most memory that a `podreeve artifacts` below this process has held, in bytes."""
    peak = 0
    with suppress(OSError, IndexError):  # it has just ended
        entry = Path(f"/proc/{process}")
        if (entry / "cmdline").read_bytes().split(b"\0")[1] == b"artifacts":
            peak = int((entry / "status").read_text().split("VmHWM:")[1].split()[0]) * 1024
        for children in entry.glob("task/*/children"):
            peak = max([peak, *(carriers_peak(int(child)) for child in children.read_text().split())])
    return peak


def by_workflow(podreeve: str, make: str, key: str, folder: Path) -> tuple[float, int]:
    """Seconds from the end of one step's command to the start of the next one's, and the peak memory."""
    (folder / "bench.yaml").write_text(manifests(make, key))
    command = [podreeve, "run", "--artifacts", str(folder / "unused"), str(folder / "bench.yaml")]
    peak = 0
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as run:
        while run.poll() is None:
            peak = max(peak, carriers_peak(run.pid))
            time.sleep(0.05)
        output = run.communicate()[0]
    if run.returncode != 0 or peak == 0:
        sys.exit(f"the workflow failed, or its helper was never seen:\n{output}")
    lines = [line.split(": ", 1)[1] for line in output.splitlines() if line.startswith(("make: ", "read: "))]
    sent, ended, started, received = lines
    if sent != received:
        sys.exit(f"the data has changed on the way: {sent} and {received}")
    return float(started) - float(ended), peak


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("podreeve", nargs="?", default="target/dist/podreeve", help="an optimised build (%(default)s)")
    podreeve = parser.parse_args().podreeve
    missed = False
    for name, make in LOADS.items():
        key = f"bench/{uuid.uuid4()}.tgz"
        with tempfile.TemporaryDirectory() as scratch:
            try:
                theirs = by_hand(make, key, Path(scratch))
                ours, peak = by_workflow(podreeve, make, key, Path(scratch))
            finally:
                shell(f"aws --endpoint-url http://{ENDPOINT} s3 rm --quiet s3://{BUCKET}/{key}", Path(scratch))
        print(f"{name}: {ours:.1f} s, by hand {theirs:.1f} s, {theirs / ours:.2f} times the speed, {peak / 1e6:.0f} MB")
        missed |= theirs / ours < LEAST_SPEED or peak > MOST_MEMORY
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
