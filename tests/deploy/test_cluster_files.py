import re
import shlex
import subprocess
from pathlib import Path

import pytest
import yaml
from ray.autoscaler._private.util import prepare_config, validate_config
from ray.scripts.scripts import start

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def read(name):
    """With Ray's defaults filled in, since those are what must not slip through."""
    return prepare_config(yaml.safe_load((DEPLOY / name).read_text()))


def commands(config):
    kinds = ["head_setup", "worker_setup", "head_start_ray", "worker_start_ray"]
    return [command for kind in kinds for command in config[f"{kind}_commands"]]


def start_options(config, role):
    """As Ray's own parser reads them, which refuses an unknown one."""
    (command,) = [line for line in config[f"{role}_start_ray_commands"] if "ray start" in line]
    words = shlex.split(re.sub(r"\$\(\(.*?\)\)", "1", command.partition("ray start")[2]))
    return start.make_context("start", words).params


@pytest.fixture(params=["cluster.yaml", "own-machines.yaml"])
def config(request):
    return read(request.param)


def test_it_fits_rays_schema_and_keeps_the_token(config):
    validate_config(config)
    assert config["auth_mode"] == "token"


def test_both_files_send_the_same_files_to_the_same_places(config):
    """The installation tests build the package from those files alone."""
    mounts = config["file_mounts"]
    assert mounts == read("cluster.yaml")["file_mounts"]
    assert {"deploy", "constraints.txt"} <= {*mounts.values()}
    for remote, local in mounts.items():
        assert remote == f"~/sparring/{local}"
        assert (ROOT / local).exists()


def test_every_node_installs_the_pinned_checkout(config):
    for role in ("head", "worker"):
        assert "bash ~/sparring/deploy/install.sh" in "\n".join(config[f"{role}_setup_commands"])
    for command in [*commands(config), *(DEPLOY / "install.sh").read_text().splitlines()]:
        assert "pip install" not in command or "constraints.txt" in command


def test_a_worker_is_set_up_once_though_autoscaler_v2_prepares_the_file_again():
    commands = prepare_config(read("cluster.yaml"))["worker_setup_commands"]
    assert len(commands) == len(set(commands)) == 3


def test_all_aws_nodes_have_one_kind_of_processor():
    processors = {"g6": "EPYC 7R13", "c6a": "EPYC 7R13", "c7a": "EPYC 9R14"}
    nodes = read("cluster.yaml")["available_node_types"].values()
    families = [node["node_config"]["InstanceType"].partition(".")[0] for node in nodes]
    assert len({processors[family] for family in families}) == 1


def test_the_commands_parse_and_their_scripts_exist(config):
    for command in commands(config):
        subprocess.run(["bash", "-n", "-c", command], check=True)
        for script in re.findall(r"~/sparring/deploy/(\S+\.sh)", command):
            subprocess.run(["bash", "-n", DEPLOY / script], check=True)


def test_the_head_serves_no_dashboard_and_starts_monitoring(config):
    options = start_options(config, "head")
    assert (options["include_dashboard"], options["disable_usage_stats"]) == (False, True)
    assert "deploy/monitoring/start.sh" in config["head_start_ray_commands"][-1]
    assert start_options(config, "worker")["address"] == f"$RAY_HEAD_IP:{options['port']}"


def test_a_silent_node_is_given_up_within_15_s(config):
    system = start_options(config, "head")["system_config"]
    check_ms = system["health_check_period_ms"] + system["health_check_timeout_ms"]
    assert system["health_check_failure_threshold"] * check_ms <= 15_000


def test_aws_has_spot_workers_and_no_extra_open_port():
    config = read("cluster.yaml")
    head, worker = (config["available_node_types"][name] for name in ("head", "worker"))
    role = yaml.safe_load((DEPLOY / "aws-role.yaml").read_text())["Resources"]["Profile"]
    assert set(config["available_node_types"]) == {"head", "worker"}
    assert "security_group" not in config["provider"]
    assert worker["node_config"]["InstanceMarketOptions"] == {"MarketType": "spot"}
    assert worker["min_workers"] < worker["max_workers"]
    assert head["node_config"]["IamInstanceProfile"] == {
        "Name": role["Properties"]["InstanceProfileName"]
    }


@pytest.mark.parametrize("role", ["head", "worker"])
def test_the_firewall_admits_our_machines_and_guards_rays_ports(role):
    config = read("own-machines.yaml")
    firewall, *others = config[f"{role}_start_ray_commands"]
    provider = config["provider"]
    assert firewall.split()[2:] == [provider["head_ip"], *provider["worker_ips"]]
    rule = re.search(r"ports='{ (\d+), (\d+)-(\d+) }'", (DEPLOY / "firewall.sh").read_text())
    gcs, first, last = map(int, rule.groups())
    ports = [int(port) for port in re.findall(r"port=(\d+)", " ".join(others), re.IGNORECASE)]
    assert len(ports) >= 8
    assert all(port == gcs or first <= port <= last for port in ports)
