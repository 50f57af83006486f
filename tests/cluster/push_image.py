"""Publish a root file system as a one-layer OCI image: REGISTRY DIR NAME:TAG[,NAME:TAG...] [CONFIG_JSON].

The same files and configuration give the same digests.
"""

import gzip
import hashlib
import json
import platform
import subprocess
import sys
import urllib.request

ARCHITECTURES = {"x86_64": "amd64", "aarch64": "arm64"}
PATH = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

# The registry is on loopback, which no proxy reaches.
opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def digest(data: bytes) -> str:
    return "sha256:" + hashlib.sha256(data).hexdigest()


def send(method: str, url: str, body: bytes, media_type: str = "application/octet-stream") -> str:
    request = urllib.request.Request(url, body, {"Content-Type": media_type}, method=method)
    with opener.open(request) as reply:
        return str(reply.headers["Location"])


def upload(repository: str, blob: bytes, media_type: str) -> dict[str, object]:
    location = send("POST", f"{repository}/blobs/uploads/", b"")
    send("PUT", f"{location}&digest={digest(blob)}", blob)
    return {"mediaType": media_type, "digest": digest(blob), "size": len(blob)}


def main(registry: str, root: str, references: str, settings: str = "{}") -> None:
    layer = subprocess.check_output(["tar", "-c", "--sort=name", "--mtime=@0", "-C", root, "."])
    packed = gzip.compress(layer, 1, mtime=0)
    config = {
        "architecture": ARCHITECTURES[platform.machine()],
        "os": "linux",
        "config": {"Env": [PATH]} | json.loads(settings),
        "rootfs": {"type": "layers", "diff_ids": [digest(layer)]},
    }
    manifest_type = "application/vnd.oci.image.manifest.v1+json"
    for reference in references.split(","):
        name, tag = reference.rsplit(":", 1)
        repository = f"http://{registry}/v2/{name}"
        manifest = {
            "schemaVersion": 2,
            "mediaType": manifest_type,
            "config": upload(repository, json.dumps(config).encode(), "application/vnd.oci.image.config.v1+json"),
            "layers": [upload(repository, packed, "application/vnd.oci.image.layer.v1.tar+gzip")],
        }
        send("PUT", f"{repository}/manifests/{tag}", json.dumps(manifest).encode(), manifest_type)


if __name__ == "__main__":
    main(*sys.argv[1:])
