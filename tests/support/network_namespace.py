"""A network namespace that holds both ends of its only link, so no packet leaves the machine."""

import os
import shutil
import subprocess

import pytest

_UNSHARE = ["unshare", "--map-root-user", "--net"]
_SETUP_SCRIPT = """
ip link set lo up
[ ! -d /proc/sys/net/ipv6 ] || echo 1 > /proc/sys/net/ipv6/conf/default/disable_ipv6
ip link add lan type veth peer name lan_peer
ip address add 192.0.2.1/24 dev lan
ip link set lan up; ip link set lan_peer up
ip route add default dev lan
count_sent_packets() { awk '/lan:/ {print $11}' /proc/net/dev; }
"""


def run_in_network_namespace(script, variables):
    """Return the output of the shell `script`, which may call `count_sent_packets`."""
    if not shutil.which("ip") or subprocess.run([*_UNSHARE, "true"]).returncode:
        pytest.skip("needs network namespaces and iproute2")
    command = [*_UNSHARE, "sh", "-ec", _SETUP_SCRIPT + script]
    return subprocess.check_output(command, env=os.environ | variables, text=True)
