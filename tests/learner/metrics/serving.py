"""Servers on loopback, and reading what they serve."""

import socket
import sys
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from prometheus_client.parser import text_string_to_metric_families

MONITORING = Path(__file__).parents[3] / "deploy" / "monitoring"

# Stands in for Prometheus or Grafana, and answers every request with how it was started.
SERVER = f"""#!{sys.executable}
import http.server, json, os, signal, sys

class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.end_headers()
        self.wfile.write(json.dumps([os.getpid(), sys.argv, dict(os.environ)]).encode())

port = int(os.environ[os.path.basename(sys.argv[0]).upper() + "_PORT"])
server = http.server.HTTPServer(("127.0.0.1", port), Handler)

# A process that ends loses its arguments before it frees its port. This prolongs that moment.
server.socket.set_inheritable(True)
linger = [sys.executable, "-c", "import time; time.sleep(0.5)"]
signal.signal(signal.SIGTERM, lambda *_: os.execv(sys.executable, linger))
server.serve_forever()
"""


def executable(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    path.chmod(0o755)


def fetch(url):
    with build_opener(ProxyHandler({})).open(url, timeout=60) as response:
        return response.read().decode()


def free_ports(count):
    listeners = [socket.create_server(("127.0.0.1", 0)) for _ in range(count)]
    ports = [listener.getsockname()[1] for listener in listeners]
    for listener in listeners:
        listener.close()
    return ports


class Scrape:
    """The samples of one scrape. Metrics are named without their prefix."""

    def __init__(self, text):
        families = text_string_to_metric_families(text)
        self.samples = [sample for family in families for sample in family.samples]

    def of(self, name):
        return [sample for sample in self.samples if sample.name == f"sparring_{name}"]

    def __getitem__(self, name):
        (sample,) = self.of(name)
        return sample.value

    def by(self, label, name):
        return {sample.labels[label]: sample.value for sample in self.of(name)}

    @property
    def counters(self):
        totals = (sample for sample in self.samples if sample.name.endswith("_total"))
        return {(sample.name, *sample.labels.items()): sample.value for sample in totals}
