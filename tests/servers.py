"""Real servers for tests. `make servers` installs SeaweedFS and PostgreSQL into .tools/servers."""

import http.client
import http.server
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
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


class DistantS3(http.server.ThreadingHTTPServer):
    """A proxy that gives an S3 server a cloud's manners: 20 to 50 ms a request, and now and then a 503 SlowDown.

    `requests` lists those that it passed on. `refused` maps a part of a path to the status and code that it gets.
    """

    def __init__(self, endpoint, slow_downs=0.03):
        super().__init__(("127.0.0.1", 0), _Forwarder)
        self.target, self.slow_downs, self.random = endpoint.removeprefix("http://"), slow_downs, random.Random(0)
        self.requests, self.refused, self.endpoint = [], {}, f"http://127.0.0.1:{self.server_port}"
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, request, address):
        """Clients are killed, and hang up."""


class _Forwarder(http.server.BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def forward(self):
        proxy, body = self.server, self.rfile.read(int(self.headers.get("Content-Length", 0)))
        time.sleep(proxy.random.uniform(0.02, 0.05))
        refusal = next((answer for part, answer in proxy.refused.items() if part in self.path), None)
        if refusal := refusal or (proxy.random.random() < proxy.slow_downs and (503, "SlowDown")):
            status, content = refusal[0], f"<Error><Code>{refusal[1]}</Code><Message>No.</Message></Error>".encode()
            headers = [("Content-Length", len(content))]
        else:
            proxy.requests.append(f"{self.command} {self.path}")
            with closing(http.client.HTTPConnection(proxy.target)) as server:
                server.request(self.command, self.path, body, dict(self.headers))
                reply = server.getresponse()
                status, content = reply.status, reply.read()
            headers = [pair for pair in reply.getheaders() if pair[0] != "Transfer-Encoding"]
            headers += [("Content-Length", len(content))] * (reply.getheader("Content-Length") is None)
        self.send_response_only(status)
        for name, value in headers:
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content * (self.command != "HEAD"))

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = forward

    def log_message(self, *_):
        pass


def mlflow_server(folder, port, *options, **variables):
    """On SQLite, and not yet started. `options` go to `mlflow server`, and `variables` into its environment."""
    command = [sys.executable, "-m", "mlflow", "server", "--port", port, "--workers", 1, *options]
    quiet = {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false", "MLFLOW_DISABLE_TELEMETRY": "true"}
    command += ["--backend-store-uri", f"sqlite:///{folder}/server.db"]
    return Server(command, f"{folder}/mlflow.log", cwd=folder, env=os.environ | quiet | variables)
