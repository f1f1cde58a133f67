"""Debian's Slurm on one node, in namespaces of its own that have only a loopback."""

import os
import subprocess

import pytest
from harness import find_program, run_program
from processes import wait_for

NODE = "node"
CONFIGURATION = """
ClusterName=test
SlurmctldHost={node}(127.0.0.1)
SlurmUser=root
AuthType=auth/munge
AuthInfo=socket={folder}/munge.socket,cred_expire=5
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
TmpFS={folder}
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_interval=1
SlurmdParameters=config_overrides
MailProg=/bin/true
NodeName={node} NodeAddr=127.0.0.1 CPUs=8
PartitionName=all Nodes={node} Default=YES
"""
# Slurm looks addresses up with AI_ADDRCONFIG, which does not count 127.0.0.1 as one.
# The daemons end with the namespace's first process, and that with its input.
DAEMONS = """
set -e
hostname {node}
ip link set lo up
ip address add 10.74.12.1/32 dev lo
echo "127.0.0.1 localhost {node}" > hosts
mount --bind hosts /etc/hosts
mungekey --keyfile munge.key
munged --force --key-file munge.key --socket "$PWD/munge.socket" --pid-file "$PWD/munged.pid" \
  --log-file "$PWD/munged.log" --seed-file "$PWD/munged.seed"
slurmctld -D 2> slurmctld.log &
slurmd -D 2> slurmd.log &
echo ready
read -r _ || true
"""


class Slurm:
    def __init__(self, stack, folder):
        find_program("slurmctld")
        if os.geteuid() != 0:
            pytest.skip("only root can run Slurm's daemons")
        for name in ("state", "spool"):
            (folder / name).mkdir()
        (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder, node=NODE))
        self.env = os.environ | {
            "SLURM_CONF": str(folder / "slurm.conf"),
            "PATH": f"{os.environ['PATH']}:/usr/sbin",
            "OMPI_MCA_pml": "ob1",
            "OMPI_MCA_btl": "self,vader",
        }
        unshare = ["unshare", "--net", "--uts", "--pid", "--fork", "--mount-proc", "--kill-child"]
        holder = subprocess.Popen(
            [*unshare, "bash", "-c", DAEMONS.format(node=NODE)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            cwd=folder,
            env=self.env,
        )
        assert stack.enter_context(holder).stdout.readline() == b"ready\n"
        spaces = f"/proc/{holder.pid}/ns"
        self.launcher = ["nsenter", f"--target={holder.pid}", "-n", "-u", "-m", f"--wd={folder}"]
        self.launcher.append(f"--pid={spaces}/pid_for_children")
        wait_for(lambda: self.run("sinfo", "--noheader", "--format=%T").strip() == "idle")

    def run(self, *command, **options):
        return run_program(*self.launcher, *command, env=self.env, timeout=90, **options).stdout
