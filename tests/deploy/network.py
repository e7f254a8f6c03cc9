"""A stand-in for a cluster's network and DNS: each pod has a loopback address made from its name.

Run as a module, this starts the real Dask operator with that DNS in place of the machine's.
"""

import hashlib
import os
import socket


def address_of(name, namespace, kubeconfig):
    """The kubeconfig's path keeps simultaneous test runs apart."""
    a, b, c, *_ = hashlib.sha256(f"{name} {namespace} {kubeconfig}".encode()).digest()
    return f"127.{1 + a % 254}.{b}.{1 + c % 254}"


def run_operator():
    import kopf.cli

    look_up = socket.getaddrinfo

    def look_up_service(host, *args, **kwargs):
        if not host.startswith("127."):
            host = address_of(*host.split(".")[:2], os.environ["KUBECONFIG"])
        return look_up(host, *args, **kwargs)

    socket.getaddrinfo = look_up_service
    kopf.cli.main(["run", "--standalone", "--all-namespaces", "-m", "dask_kubernetes.operator.controller"])


if __name__ == "__main__":
    run_operator()
