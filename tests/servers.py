"""Real servers for tests. `make servers` installs SeaweedFS and PostgreSQL into .tools/servers."""

import json
import os
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import boto3
import botocore.config
from support import ROOT, free_port, wait_until

PATH = f"{ROOT}/.tools/servers/bin{os.pathsep}{os.environ['PATH']}"
WEED = shutil.which("weed", path=PATH)
KEYS = {
    "AWS_ACCESS_KEY_ID": "test-key-id",
    "AWS_SECRET_ACCESS_KEY": "test-secret-key",
    "AWS_DEFAULT_REGION": "us-east-1",
}


class Server:
    """A process and its children, which can be killed and started again."""

    def __init__(self, command, log, **options):
        self.command, self.log, self.options = list(map(str, command)), log, options

    def start(self):
        with open(self.log, "ab") as log:
            self.process = subprocess.Popen(
                self.command, stdout=log, stderr=log, start_new_session=True, **self.options
            )
        return self

    def stop(self, how=signal.SIGKILL):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, how)
        self.process.wait()


def start_s3(folder, host="127.0.0.1"):
    """SeaweedFS with a bucket named `bucket`. Returns the server, the environment that reaches it, and a client."""
    credentials = [{"accessKey": KEYS["AWS_ACCESS_KEY_ID"], "secretKey": KEYS["AWS_SECRET_ACCESS_KEY"]}]
    identity = {"name": "test", "credentials": credentials, "actions": ["Admin", "Read", "Write", "List"]}
    Path(folder, "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = {
        f"{part}.port{kind}": free_port() for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    command = [
        WEED,
        "server",
        f"-dir={folder}",
        f"-ip={host}",
        "-s3",
        f"-s3.config={folder}/s3.json",
        "-s3.port.iceberg=0",
    ]
    command += [
        "-master.telemetry=false",
        "-master.volumeSizeLimitMB=512",
        "-volume.max=50",
        "-volume.preStopSeconds=0",
    ]
    server = Server(
        [*command, *(f"-{name}={port}" for name, port in ports.items())], f"{folder}/weed.log", cwd=folder
    ).start()
    environment = KEYS | {"AWS_ENDPOINT_URL": f"http://{host}:{ports['s3.port']}", "AWS_EC2_METADATA_DISABLED": "true"}
    client = boto3.client(
        "s3",
        endpoint_url=environment["AWS_ENDPOINT_URL"],
        config=botocore.config.Config(retries={"max_attempts": 0}),
        aws_access_key_id=KEYS["AWS_ACCESS_KEY_ID"],
        aws_secret_access_key=KEYS["AWS_SECRET_ACCESS_KEY"],
        region_name="us-east-1",
    )

    def is_ready():
        with suppress(Exception):
            client.create_bucket(Bucket="bucket")
        with suppress(Exception):
            return client.put_object(Bucket="bucket", Key="ready", Body=b"yes")

    wait_until(is_ready)
    return server, environment, client


def upload(client, folder, prefix):
    for path in Path(folder).rglob("*"):
        if path.is_file():
            client.put_object(Bucket="bucket", Key=f"{prefix}/{path.relative_to(folder)}", Body=path.read_bytes())


def keys_under(client, prefix):
    pages = client.get_paginator("list_objects_v2").paginate(Bucket="bucket", Prefix=prefix)
    return [entry["Key"] for page in pages for entry in page.get("Contents", []) if not entry["Key"].endswith("/")]
