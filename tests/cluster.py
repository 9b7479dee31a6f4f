"""A real two-node Slurm with stand-in GPUs, inside the namespaces that `make test-slurm` opens."""

import os
import socket
import subprocess
from pathlib import Path

from helpers import wait_for

CONFIGURATION = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool-%n
SlurmctldPidFile={folder}/controller.pid
SlurmdPidFile={folder}/%n.pid
SlurmctldLogFile={folder}/controller.log
SlurmdLogFile={folder}/%n.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=2
MinJobAge=7200
KillWait=120
GresTypes=gpu
NodeName=DEFAULT CPUs=16 RealMemory=64000 Gres=gpu:a100:4
NodeName=n1 NodeHostname=localhost NodeAddr=127.0.0.1 Port=17001
NodeName=n2 NodeHostname=localhost NodeAddr=127.0.0.1 Port=17002
PreemptType=preempt/partition_prio
PreemptMode=CANCEL
PartitionName=urgent Nodes=n1,n2 State=UP PriorityTier=10
PartitionName=other Nodes=n1,n2 Default=YES State=DOWN
PartitionName=cpu Nodes=n1,n2 State=UP
PartitionName=gpu Nodes=n1,n2 State=UP
"""


def output_of(*command):
    return subprocess.check_output(list(map(str, command)), text=True)


def start_cluster(folder):
    """The daemons end with the namespace, when its first process does."""
    is_isolated = os.getpid() == 1 and [name for _, name in socket.if_nameindex()] == ["lo"]
    assert is_isolated, "the daemons listen on every interface: run `make test-slurm`"
    output_of("ip", "link", "set", "lo", "up")
    output_of("ip", "address", "add", "127.0.0.2/8", "dev", "lo")  # getaddrinfo needs a second
    socket.sethostname("localhost")
    (folder / "slurm.conf").write_text(CONFIGURATION.format(folder=folder))
    for number in range(8):
        output_of("mknod", folder / f"gpu{number}", "c", 1, 3)
    (folder / "gres.conf").write_text(
        f"NodeName=n1 Name=gpu Type=a100 File={folder}/gpu[0-3]\n"
        f"NodeName=n2 Name=gpu Type=a100 File={folder}/gpu[4-7]\n"
    )
    for name in ("state", "spool-n1", "spool-n2"):
        (folder / name).mkdir()
    os.environ["SLURM_CONF"] = str(folder / "slurm.conf")  # which every srun must then be given
    output_of("mungekey", "--create", "--keyfile", folder / "munge.key")
    files = [f"--{name}-file={folder}/munge.{name}" for name in ("key", "pid", "log", "seed")]
    subprocess.run(["munged", "--force", f"--socket={folder}/munge.socket", *files], check=True)
    for daemon in (["slurmctld"], ["slurmd", "-N", "n1"], ["slurmd", "-N", "n2"]):
        subprocess.run(daemon, check=True)
    wait_for(lambda: output_of("sinfo", "-h", "-p", "gpu", "-o", "%D %t") == "2 idle\n", pause=1)


def jobs():
    """Every job that Slurm has had, as the fields of `scontrol show job`."""
    lines = output_of("scontrol", "show", "job", "--oneliner").splitlines()
    return [dict(field.split("=", 1) for field in line.split() if "=" in field) for line in lines]


def forget_finished_jobs_soon():
    configuration = Path(os.environ["SLURM_CONF"])
    configuration.write_text(configuration.read_text().replace("MinJobAge=7200", "MinJobAge=20"))
    output_of("scontrol", "reconfigure")
