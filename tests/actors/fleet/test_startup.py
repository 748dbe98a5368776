"""Each driver is a process of its own, with its own home and temporary folders."""

import os
import re
import secrets
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path
from textwrap import dedent

import psutil
import pytest

from sparring.actors.fleet import connect
from sparring.actors.fleet.startup import find_cluster
from sparring.protocols.errors import InputError
from tests.actors.fleet.toys import wait_for

ROOT = Path(__file__).parents[3]
PRELUDE = """
import os, signal, sys, threading, time
from pathlib import Path
from sparring.protocols.user_code import load
from sparring.actors.fleet import Interrupted, connect
from tests.actors.fleet.toys import Caller, wait_for
"""


class Machine:
    def __init__(self, root):
        self.home, self.temp, self.project = root / "home", root / "tmp", root / "my project"
        for folder in (self.home, self.temp, self.project):
            folder.mkdir()
        # Only `tests` is lent to the drivers, since the checkout's root has an `envs` too.
        self.library = root / "library"
        self.library.mkdir()
        (self.library / "tests").symlink_to(ROOT / "tests")
        self.drivers = []

    def write(self, files):
        for name, text in files.items():
            (self.project / name).parent.mkdir(parents=True, exist_ok=True)
            (self.project / name).write_text(text)

    def start(self, script, *wrapper, **variables):
        environment = {name: value for name, value in os.environ.items() if "RAY_" not in name}
        environment |= {"HOME": self.home, "TMPDIR": self.temp, "PYTHONPATH": self.library}
        driver = subprocess.Popen(
            [*wrapper, sys.executable, "-uc", PRELUDE + dedent(script)],
            cwd=self.project,
            env=environment | variables,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self.drivers.append(driver)
        return driver

    def run(self, script, *wrapper, **variables):
        driver = self.start(script, *wrapper, **variables)
        output, errors = driver.communicate()
        assert driver.returncode == 0, errors
        return output, errors


@pytest.fixture
def machine():
    with tempfile.TemporaryDirectory(dir="/tmp") as root:  # Short, for the sake of socket paths.
        machine = Machine(Path(root))
        yield machine
        for driver in machine.drivers:
            driver.kill()
            driver.communicate()


@pytest.mark.slow
def test_inline_fleets_need_neither_ray_nor_torch(machine):
    output, _ = machine.run("""
        assert not {"ray", "torch"} & sys.modules.keys()
        sys.modules["ray"] = None
        with connect(inline=True) as cluster:
            print(*cluster.fleet("toy", Caller, 2, deadline_s=1).map([(abs, -3)]))
    """)
    assert output == "3\n"


@pytest.mark.slow
def test_private_instances_leave_no_trace_in_the_process_or_on_disk(machine):
    (machine.temp / "ray").mkdir()
    (machine.temp / "ray" / "ray_current_cluster").write_text("127.0.0.1:1")  # A stale one.
    output, errors = machine.run(
        """
        import psutil
        def work():
            with connect(inline=False) as cluster:
                fleet = cluster.fleet("toy", Caller, 1, deadline_s=60)
                calls = [(print, "printed"), (os.write, 1, b"written\\n"), (Path.home,)]
                print(list(fleet.map(calls))[-1], dict(os.environ) == environment)
        signal.signal(signal.SIGTERM, lambda *_: print("handled"))
        environment, hook = dict(os.environ), sys.excepthook
        work()
        thread = threading.Thread(target=work)
        thread.start()
        thread.join()
        signal.raise_signal(signal.SIGTERM)
        print(psutil.Process().children(), dict(os.environ) == environment, sys.excepthook is hook)
    """,
        RAY_RUNTIME_ENV_HOOK="no_such.hook",
    )
    assert output.splitlines() == [f"{machine.home} True"] * 2 + ["handled", "[] True True"]
    assert errors.split() == ["printed", "written"] * 2
    assert [*machine.home.iterdir(), *machine.temp.iterdir()] == [machine.temp / "ray"]


@pytest.mark.slow
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_nothing_outlives_the_driver(machine, ending):
    driver = machine.start("""
        stop = []
        signal.signal(signal.SIGINT, lambda *_: stop.append(True))
        with connect(inline=False, interrupted=lambda: bool(stop)) as cluster:
            fleet = cluster.fleet("toy", Caller, 1, deadline_s=600)
            print(fleet.result(fleet.submit(os.getpid)))
            try:
                fleet.result(fleet.submit(wait_for, Path("go").exists))
            except Interrupted:
                Path("go").touch()
                stop.clear()
                print(fleet.result(fleet.submit(os.getpid)))
                raise RuntimeError("The actor outlived Ctrl-C, and must not outlive this.")
    """)
    worker = driver.stdout.readline()
    family = psutil.Process(driver.pid).children(recursive=True)
    assert int(worker) in [process.pid for process in family]
    os.killpg(driver.pid, ending)
    output, errors = driver.communicate()
    assert output == (worker if ending == signal.SIGINT else "")
    assert not re.search(r"\braylet", errors)  # A traceback may pass through Ray's _raylet.pyx.
    wait_for(lambda: not any(map(is_alive, family)))
    assert not list(machine.temp.iterdir())


@pytest.mark.slow
def test_a_driver_that_dies_with_its_raylet_says_why(machine):
    driver = machine.start("""
        import psutil
        with connect(inline=False) as cluster:
            (raylet,) = [p for p in psutil.Process().children(True) if p.name() == "raylet"]
            raylet.kill()
            raylet.wait()
            cluster.share(1)
    """)
    assert "raylet was killed" in driver.communicate()[1]
    assert driver.returncode == 1


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.slow
def test_a_private_instance_speaks_to_loopback_only(machine):
    tools = all(map(shutil.which, ["strace", "ip", "unshare"]))
    if not tools or subprocess.run(["unshare", "--net", "true"], capture_output=True).returncode:
        missing = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        missing("needs strace, iproute2 and the right to make a network namespace")
    trace = machine.home / "trace"
    tracer = f'strace -f --seccomp-bpf -e trace=bind,connect,sendto,sendmmsg -o {trace} "$@"'
    machine.run(
        """
        import ray
        with connect(inline=False) as cluster:
            list(cluster.fleet("toy", Caller, 1, deadline_s=60).map([(abs, 1)]))
        """,
        *["unshare", "--net", "sh", "-c", f"ip link set lo up && {tracer}", "sh"],
    )
    addresses = re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]+)"', trace.read_text())
    assert addresses
    assert set(addresses) <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}


PROJECT = {
    "envs/__init__.py": "from envs.rules import PRIZE",
    "envs/rules.py": "PRIZE = 7",
    "envs/maze.py": "from envs import PRIZE\ndef make(): return PRIZE, __file__",
    "envs/game.py": "def make(): return 8, __file__",
    "../elsewhere/bot.py": "import helper\ndef make(): return helper.MOVE, __file__",
    "../elsewhere/helper.py": (
        "import pathlib\nMOVE = int(pathlib.Path(__file__).with_name('move.txt').read_text())"
    ),
    "../elsewhere/move.txt": "9",
}

# Ray's own start-up stays on loopback with these, and with a bootstrap file that says nothing.
LOOPBACK = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_USAGE_STATS_REPORT_URL": "off://",
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}


@pytest.mark.slow
def test_a_cluster_that_grows_and_shrinks_and_lacks_the_users_files(machine):
    machine.write(PROJECT | {"../home/ray_bootstrap_config.yaml": "{}"})
    output, errors = machine.run(
        """
        import ray
        from ray.cluster_utils import Cluster
        from sparring.actors.fleet import remote
        from sparring.protocols.errors import InputError
        remote.PATIENCE_S = 1
        bot = Path.cwd().parent / "elsewhere" / "bot.py"
        small = dict(object_store_memory=80 << 20, include_dashboard=False)
        nodes = Cluster(initialize_head=True, head_node_args=dict(num_cpus=0, **small))
        heard = []

        def make(name):
            import sparring.envs.games.kuhn
            return load(name)()

        with connect(inline=False, files=[bot], announce=heard.append) as cluster:
            assert ray.get_runtime_context().gcs_address == nodes.address
            bot.unlink()
            first = cluster.fleet("rollout", Caller, 2, deadline_s=60)
            second = cluster.fleet("evaluator", Caller, 1, deadline_s=60)
            job = first.submit(abs, -1)
            wait_for(lambda: first.done(job) or heard)
            assert "resources: 2 of 2 rollout" in heard[0], heard

            node = nodes.add_node(num_cpus=1, **small)
            names = ["envs.maze:make", "envs.game:make", f"{bot}:make"]
            for value, source in first.map((make, name) for name in names):
                print(value, source.startswith(os.environ["TMPDIR"]))
            assert second.result(second.submit(abs, -2)) == 2
            assert any("evaluator actors, so one shares" in notice for notice in heard), heard
            assert first.status.ready == 1

            nodes.add_node(num_cpus=1, **small)
            wait_for(lambda: first.status.ready == 2)
            jobs = [first.submit(wait_for, bot.with_name("go").exists) for _ in range(2)]
            nodes.remove_node(node, allow_graceful=False)
            wait_for(lambda: first.status.retries)
            bot.with_name("go").touch()
            os.kill(second.result(second.submit(os.getpid)), signal.SIGKILL)
            assert second.result(second.submit(abs, -2)) == 2
            print([first.result(job) for job in jobs], first.status.restarts > 0)
        assert not ray.is_initialized()

        ray.init(nodes.address, logging_level="ERROR")
        with connect(inline=False) as cluster:
            print(*cluster.fleet("toy", Caller, 1, deadline_s=60).map([(abs, -3)]))
        assert ray.get(ray.put("still running")) == "still running"
        ray.shutdown()
        nodes.shutdown()
        """,
        **LOOPBACK,
        RAY_health_check_initial_delay_ms="0",
        RAY_health_check_period_ms="500",
    )
    assert output.splitlines() == ["7 True", "8 True", "9 True", "[None, None] True", "3"], errors


@pytest.mark.slow
def test_a_cluster_started_with_a_temp_dir_is_found(machine):
    machine.write({"../home/ray_bootstrap_config.yaml": "{}"})
    output, _ = machine.run(
        """
        import atexit, subprocess
        record = Path.home() / "r" / "ray_current_cluster"
        start = "-m ray.scripts.scripts start --block --head --port=0 --include-dashboard=false"
        small = f"--num-cpus=1 --object-store-memory={80 << 20} --temp-dir={record.parent}"
        head = subprocess.Popen([sys.executable, *start.split(), *small.split()], stdout=sys.stderr)
        atexit.register(lambda: (head.terminate(), head.wait()))
        wait_for(lambda: record.exists() and record.read_text())
        with connect(inline=False) as cluster:
            fleet = cluster.fleet("toy", Caller, 1, deadline_s=60)
            print(cluster.cores, cluster.reserve_gpu(), *fleet.map([(abs, -3)]))
        """,
        **LOOPBACK,
        RAY_AUTH_TOKEN=secrets.token_hex(),
        CUDA_VISIBLE_DEVICES="",
    )
    assert output == "None None 3\n"


@pytest.mark.slow
def test_each_run_gets_a_gpu_of_its_own_node_or_waits(machine):
    """The GPUs are only Ray's count."""
    machine.write({"../home/ray_bootstrap_config.yaml": "{}"})
    output, errors = machine.run(
        """
        from ray.cluster_utils import Cluster
        from sparring.actors.fleet import interface
        small = dict(object_store_memory=80 << 20, include_dashboard=False, num_cpus=0, num_gpus=2)
        nodes = Cluster(initialize_head=True, head_node_args=small)
        nodes.add_node(**small)
        heard = []

        with connect(inline=False) as first:
            print(first.reserve_gpu())
            del os.environ["CUDA_VISIBLE_DEVICES"]
            with connect(inline=False) as second:
                print(second.reserve_gpu())
                interface.PATIENCE_S = 1
                try:
                    with connect(inline=False, announce=heard.append, interrupted=heard.copy) as c:
                        c.reserve_gpu()
                except Interrupted:
                    print(*heard)
            interface.PATIENCE_S = 60
            os.environ["CUDA_VISIBLE_DEVICES"] = "7"
            with connect(inline=False, announce=print) as third:
                print(third.reserve_gpu())
                os.environ["CUDA_VISIBLE_DEVICES"] = "7,3,5"
                print(third.reserve_gpu())
        nodes.shutdown()
        """,
        **LOOPBACK,
        CUDA_VISIBLE_DEVICES="3,5",
    )
    first, second, waiting, hidden, *last = output.splitlines()
    assert (first, second, last) == ("0", "5", ["None", "2"]), errors
    assert waiting.startswith("Waiting for a GPU")
    assert hidden.startswith("No GPU is reserved")


@pytest.mark.parametrize("address", ["head", "head:port", "http://127.0.0.1:1", "127.0.0.1:99999"])
def test_a_malformed_address_is_refused(address):
    with pytest.raises(InputError, match="HOST:PORT"):
        find_cluster(address)


def test_ray_client_is_refused_with_the_remedy(monkeypatch):
    with pytest.raises(InputError, match=r"Ray Client.*ray exec"):
        find_cluster("ray://127.0.0.1:1")
    monkeypatch.setattr("ray.is_initialized", lambda: True)
    monkeypatch.setattr("sparring.actors.fleet.internals.is_client", lambda: True)
    with pytest.raises(InputError, match=r"Ray Client.*ray exec"), connect(inline=False):
        pass


@pytest.mark.parametrize("listens", [False, True])
def test_an_address_without_ray_is_refused(listens, monkeypatch):
    monkeypatch.setattr("sparring.actors.fleet.startup.PROBE_S", 0.1)
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if listens:
            server.listen()
        with pytest.raises(InputError, match="No Ray cluster answers"):
            find_cluster(f"127.0.0.1:{server.getsockname()[1]}")
