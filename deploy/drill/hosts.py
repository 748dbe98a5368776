"""Simulated machines: each has its own processes, network, home and /tmp, and serves SSH.

They share one bridge with no route out. Each has a virtual environment that borrows the packages
of this one, so that the real install script runs without a package index.
"""

import os
import shutil
import subprocess
import sys
import sysconfig
import time
import venv
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import psutil

CHECKOUT = Path(__file__).resolve().parents[2]
HOME = "/run/home"
ADDRESSES = {"laptop": "10.0.0.2", "head": "10.0.0.10", "one": "10.0.0.11", "two": "10.0.0.12"}
NAMESPACES = ["unshare", "--net", "--pid", "--mount-proc", "--uts", "--fork", "--kill-child"]

PASSWD = f"root:x:0:0::{HOME}:/bin/bash\nsshd:x:100:65534::/run/sshd:/usr/sbin/nologin\n"
SSHD_CONFIG = f"""\
HostKey {HOME}/.ssh/sparring
AuthorizedKeysFile {HOME}/.ssh/sparring.pub
PasswordAuthentication no
StrictModes no
UsePAM no
"""
# Pip reads the second variable backwards: 0 turns the isolation off.
BASHRC = "export PATH=$PATH:/usr/sbin PIP_NO_INDEX=1 PIP_NO_BUILD_ISOLATION=0\n"


class DrillFailed(Exception):
    pass


def wait_for(what: str, condition: Callable[[], object], timeout_s: float = 180) -> None:
    give_up = time.monotonic() + timeout_s
    while not condition():
        if time.monotonic() > give_up:
            raise DrillFailed(f"Gave up waiting for {what} after {timeout_s:g} s.")
        time.sleep(0.25)


def enter_namespaces() -> None:
    """Start this script again as PID 1 of new namespaces, which end when the script does."""
    if os.getpid() != 1:
        os.execvp("unshare", [*NAMESPACES, sys.executable, *sys.argv])


def boot_all(folder: Path) -> dict[str, "Host"]:
    assert os.getpid() == 1, "never outside the namespaces"
    ip("link set lo up")
    ip("link add bridge0 up type bridge")
    key = folder / "ssh" / "sparring"
    key.parent.mkdir()
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    return {name: Host(name, folder / name, key.parent) for name in ADDRESSES}


def ip(command: str) -> None:
    subprocess.run(["ip", *command.split()], check=True)


class Host:
    def __init__(self, name: str, disk: Path, keys: Path) -> None:
        self.name, self.address, self.home = name, ADDRESSES[name], disk / "home"
        self._disk, self._log, self._boots = disk, disk / "log", 0
        self._prepare_disk(disk, keys)
        self.boot()

    def boot(self) -> None:
        name, disk, self._boots = self.name, self._disk, self._boots + 1
        self._interface = f"to-{name}-{self._boots}"  # The last one may take a while to vanish.
        (disk / "booted").unlink(missing_ok=True)
        boot = [*NAMESPACES, "bash", Path(__file__).with_name("boot.sh"), name, disk]
        with self._log.open("a") as log:
            self._unshare = subprocess.Popen([*boot, CHECKOUT, sys.prefix], stderr=log)
        wait_for(f"{name} to boot", (disk / "booted").exists, timeout_s=20)
        self._init = psutil.Process(self._unshare.pid).children()[0]
        ip(f"link add {self._interface} up type veth peer name eth0 netns {self._init.pid}")
        self.run(f"ip address add {self.address}/24 dev eth0 && ip link set eth0 up")
        self.plug_in()

    def run(self, command: str) -> str:
        """Run a shell command in the checkout, as root of this host, and give its output."""
        enter = ["nsenter", f"--target={self._init.pid}", "--net", "--pid", "--mount", "--uts"]
        path = f"{HOME}/sparring-venv/bin:/usr/sbin:/usr/bin:/sbin:/bin"
        result = subprocess.run(
            [*enter, "env", f"--chdir={CHECKOUT}", "bash", "-c", command],
            env={"HOME": HOME, "PATH": path, "USER": "root", "TERM": "xterm", "LANG": "C.UTF-8"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        said = f"$ {command}\n{result.stdout}{result.stderr}"
        with self._log.open("a") as log:
            log.write(said)
        if result.returncode:
            raise DrillFailed(f"A command failed on {self.name}:\n{said[-4000:]}")
        return result.stdout

    def processes(self, prefix: str) -> list[psutil.Process]:
        family = set(self._init.children(recursive=True))
        named = psutil.process_iter(["name"])
        return [each for each in named if each in family and each.info["name"].startswith(prefix)]

    def shows(self, prefix: str, title: str) -> bool:
        """Return whether a process named `prefix`... shows `title` within the next second."""
        watched, give_up = self.processes(prefix), time.monotonic() + 1
        while watched and time.monotonic() < give_up:
            with suppress(psutil.NoSuchProcess):
                if any(each.name().startswith(title) for each in watched):
                    return True
            time.sleep(0.002)
        return False

    def plug_in(self) -> None:
        ip(f"link set {self._interface} master bridge0")

    def unplug(self) -> None:
        """Drop the host's packets, without telling it."""
        ip(f"link set {self._interface} nomaster")

    def kill(self) -> None:
        self._init.kill()
        self._unshare.wait()

    def _prepare_disk(self, disk: Path, keys: Path) -> None:
        for folder in ("etc", "sshd", "tmp"):
            (disk / folder).mkdir(parents=True)
        names = [f"{address} {name}\n" for name, address in ADDRESSES.items()]
        (disk / "etc" / "hosts").write_text("".join(["127.0.0.1 localhost\n", *names]))
        (disk / "etc" / "passwd").write_text(PASSWD)
        (disk / "etc" / "sshd_config").write_text(SSHD_CONFIG)
        shutil.copytree(keys, self.home / ".ssh")
        (self.home / ".bashrc").write_text(BASHRC)

        environment = self.home / "sparring-venv"
        venv.create(environment, symlinks=True)
        (packages,) = environment.glob("lib/python*/site-packages")
        (packages / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
        ray = environment / "bin" / "ray"
        ray.write_text(
            f"#!{HOME}/sparring-venv/bin/python\nimport ray.scripts.scripts as s\ns.main()"
        )
        ray.chmod(0o755)
