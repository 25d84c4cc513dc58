"""Real Slurm and real sshd on one machine. Each node has its own host name and its own files over /usr."""

import contextlib
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

from support import GPUDOCTOR, PROGRAMS, Run, script

STOCK, OTHER_GCC, ERROR_803, HANGING, DOWN, BARE = ("n1", "n2", "n3"), "n4", "n5", "n6", "n7", "n8"
NODES = (*STOCK, OTHER_GCC, ERROR_803, HANGING, DOWN, BARE)
PROGRAMS_NEEDED = ("slurmctld", "slurmd", "munged", "sshd", "ssh", "ip", "g++-11")
_SLURM_CONF = """\
ClusterName=t
SlurmctldHost=ctl(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/slurmd-%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
ReturnToService=2
KillWait=2
MailProg=/bin/true
GresTypes=gpu
NodeName=n[1-8] NodeAddr=127.0.0.1 Port=[17001-17008] CPUs=2 Gres=gpu:2
PartitionName=gpu Nodes=n[1-8] Default=YES MaxTime=10 State=UP
PartitionName=stock Nodes=n[1-3] MaxTime=10 State=UP
"""
# Slurm listens on every address, so all of it stays in namespaces. They end with their first process.
_CONTROLLER = """\
set -e
hostname ctl
ip link set lo up
ip address add 127.0.0.2/8 dev lo
mount -t tmpfs tmpfs /run
mount --bind passwd /etc/passwd
mkdir /run/munge /run/sshd state
mknod /run/fakegpu0 c 1 3
mknod /run/fakegpu1 c 1 5
mungekey -c -f -k "$PWD/munge.key"
munged --force --key-file="$PWD/munge.key" --log-file="$PWD/munge.log" --seed-file="$PWD/munge.seed"
slurmctld -c
for node in "$@"; do unshare -m -u ./node.sh "$node"; done
touch started
while :; do sleep 1000; done"""
_NODE = """\
set -e
hostname "$1"
mount -t overlay overlay -o "lowerdir=$PWD/$1/usr:/usr" /usr
[ "$1" != {bare} ] || mount -t tmpfs tmpfs {bin}
slurmd -N "$1"
"$(command -v sshd)" -f "$PWD/sshd_config" -o "ListenAddress=127.0.0.1:2200${{1#n}}" -o "PidFile=/run/sshd-$1.pid"
"""


def wait_for(condition, seconds=30):
    end = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < end, f"waited {seconds} s in vain"
        time.sleep(0.2)


class Namespaces:
    """A script that runs with its own network, mounts, host name and processes, and commands that join it."""

    def __init__(self, command, folder, environ):
        self.folder, self.environ = folder, environ
        unshare = ["unshare", "--net", "--mount-proc", "--uts", "--pid", "--kill-child"]
        with (folder / "log").open("w") as log:
            self._outer = subprocess.Popen([*unshare, *command], cwd=folder, env=environ, stdout=log, stderr=log)
        wait_for(lambda: (folder / "started").exists() or self._outer.poll() is not None, 120)
        assert self._outer.poll() is None, (folder / "log").read_text()
        first = Path(f"/proc/{self._outer.pid}/task/{self._outer.pid}/children").read_text().split()[0]
        self.enter = ["nsenter", f"--target={first}", "--net", "--mount", "--uts", "--pid", "--wd"]

    def run(self, *command, **variables):
        words, environ = [*self.enter, *map(str, command)], self.environ | variables
        return Run(subprocess.run(words, env=environ, capture_output=True, text=True, stdin=subprocess.DEVNULL))

    def close(self):
        self._outer.kill()
        self._outer.wait()


class Cluster(Namespaces):
    def __init__(self, folder):
        _write_nodes(folder)
        _write_ssh(folder)
        (folder / "slurm.conf").write_text(_SLURM_CONF.format(folder=folder))
        (folder / "gres.conf").write_text("Name=gpu File=/run/fakegpu[0-1]\n")
        # All nodes share one home folder, and so one cache. Its profile talks, as those of real sites do.
        (folder / "home").mkdir()
        (folder / "home/.profile").write_text(f"echo 'Welcome {{to}} the cluster'\nPATH=$PATH:{_folder_of('nvcc')}\n")
        users = re.sub(r"(?m)^root:.*", f"root:*:0:0::{folder}/home:/bin/sh", Path("/etc/passwd").read_text())
        (folder / "passwd").write_text(users)
        environ = {"PATH": os.environ["PATH"], "HOME": f"{folder}/home", "SLURM_CONF": f"{folder}/slurm.conf"}
        running = [node for node in NODES if node != DOWN]
        super().__init__([script(folder / "controller.sh", _CONTROLLER), *running], folder, environ)
        wait_for(lambda: self.run("sinfo", "-hN", "-pgpu", "-o%T").out.split().count("idle") >= len(running))
        self.run("scontrol", "update", f"nodename={DOWN}", "state=down", "reason=no power")

    def command(self, via, name, *arguments):
        how = ["--via=slurm", "--gres=gpu:2"] if via == "slurm" else ["--via-options", f"-F {self.folder}/ssh_config"]
        return [*GPUDOCTOR, "fleet", name, *how, *map(str, arguments)]

    def fleet(self, via, name, *arguments, **variables):
        return self.run(*self.command(via, name, *arguments), **variables)

    def leftovers(self):
        """Jobs, and processes other than the daemons."""
        daemons = (
            r"munged|slurmctld|slurmd |.*slurmscriptd|sshd: .*listener|ps |sleep 1000|.*controller\.sh|.*<defunct>"
        )
        processes = self.run("ps", "-eo", "args=").out.splitlines()
        return [*self.run("squeue", "-h").out.splitlines(), *(p for p in processes if not re.match(daemons, p))]

    def assert_nothing_is_left(self):
        with contextlib.suppress(AssertionError):
            wait_for(lambda: not self.leftovers(), 8)
        assert not (left := self.leftovers()), left


def _folder_of(program):
    return os.path.dirname(shutil.which(program))


def _write_nodes(folder):
    for node in NODES:
        (folder / node / "usr/local/bin").mkdir(parents=True)
        (folder / node / "usr/lib").mkdir()
    for name in ("gcc", "g++"):
        (folder / OTHER_GCC / "usr/local/bin" / name).symlink_to(shutil.which(f"{name}-11"))
    for node, behaviour in ((ERROR_803, "803"), (HANGING, "hang")):
        options = ["-shared", "-fPIC", f'-DFAKE_DRIVER="{behaviour}"', "-o", folder / node / "usr/lib/libcuda.so.1"]
        subprocess.run(["g++", *options, PROGRAMS / "fake_driver.cpp"], check=True)
    script(folder / "node.sh", _NODE.format(bare=BARE, bin=os.path.dirname(sys.executable)))


def _write_ssh(folder):
    for key in ("host_key", "user_key"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
    server = [f"HostKey {folder}/host_key", f"AuthorizedKeysFile {folder}/user_key.pub", "StrictModes no", "UsePAM no"]
    (folder / "sshd_config").write_text("\n".join([*server, ""]))
    (folder / "known_hosts").write_text(f"node {(folder / 'host_key.pub').read_text()}")
    client = ["HostName 127.0.0.1", "HostKeyAlias node", f"UserKnownHostsFile {folder}/known_hosts"]
    client += [f"IdentityFile {folder}/user_key", *(f"Host {node}\nPort 2200{node[1:]}" for node in NODES)]
    (folder / "ssh_config").write_text("\n".join([*client, ""]))
