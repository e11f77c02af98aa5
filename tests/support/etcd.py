"""The command that starts one member of a throwaway etcd."""

from tests.support.shared import program


def etcd_line(folder, clients, peers, number=0, options=""):
    """`clients` is this member's URL, and `peers` are all members'."""
    cluster = ",".join(f"m{n}={url}" for n, url in enumerate(peers))
    return (
        f"{program('etcd')} --name m{number} --data-dir {folder}/etcd{number} "
        f"--listen-client-urls {clients} --advertise-client-urls {clients} "
        f"--listen-peer-urls {peers[number]} --initial-advertise-peer-urls {peers[number]} "
        f"--initial-cluster {cluster} {options}"
    )
