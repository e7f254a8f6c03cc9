"""A stand-in for a node: it runs each pod's command as a local process, and serves logs and port forwards.

It honours arguments, variables, Secrets, readiness probes and restart policies. Images, limits and security
contexts mean nothing to it. A claim is a folder of its name, and variables that point into it are rewritten.
"""

import asyncio
import base64
import os
import re
import signal
import ssl
import sys
from contextlib import suppress
from pathlib import Path

import aiohttp
import kr8s
from aiohttp import web
from kr8s.asyncio.objects import Node, Pod, Secret
from kubernetes.utils import parse_quantity

from .network import address_of

NODE = "stand-in"
SECONDS_BEFORE_A_RESTART = 2


class Container:
    """The one container of a pod."""

    def __init__(self, pod, folder):
        self.pod, self.folder, self.spec = pod, folder, pod.spec.containers[0]
        self.log = folder / f"{pod.name}-{pod.metadata.uid}.log"
        is_scheduler = pod.labels.get("dask.org/component") == "scheduler"
        host = f"{pod.labels['dask.org/cluster-name']}-scheduler" if is_scheduler else pod.name
        self.ip = address_of(host, pod.namespace, os.environ["KUBECONFIG"])
        self.process, self.restarts, self.last_state = None, 0, {}

    async def environment(self):
        scratch = self.folder / self.pod.name
        scratch.mkdir(exist_ok=True)
        variables = {"PATH": os.environ["PATH"], "HOME": str(scratch), "TMPDIR": str(scratch)}
        for source in self.spec.get("envFrom", []):
            secret = await Secret(source.secretRef.name, namespace=self.pod.namespace)
            if await secret.exists(ensure=not source.secretRef.get("optional")):
                await secret.refresh()
                variables |= {key: base64.b64decode(text).decode() for key, text in secret.raw.data.items()}
        return variables | {entry.name: self.value_of(entry) for entry in self.spec.get("env", [])}

    def value_of(self, entry):
        if "value" in entry:
            return self.localised(entry.value)
        if "fieldRef" in entry.valueFrom:
            return {"status.podIP": self.ip}[entry.valueFrom.fieldRef.fieldPath]
        bound, resource = entry.valueFrom.resourceFieldRef.resource.split(".")
        return str(int(parse_quantity(self.spec.resources[bound][resource])))

    def localised(self, value):
        volumes = {volume.name: volume for volume in self.pod.spec.volumes}
        for mount in self.spec.volumeMounts:
            if claim := volumes[mount.name].get("persistentVolumeClaim"):
                value = re.sub(f"^{mount.mountPath}", str(self.folder / claim.claimName), value)
        return re.sub(
            r"([\w-]+)\.([\w-]+)\.svc\.cluster\.local",
            lambda service: address_of(*service.groups(), os.environ["KUBECONFIG"]),
            value,
        )

    async def run(self):
        with suppress(kr8s.NotFoundError):
            while True:
                ended = await self.run_once()
                if self.pod.spec.restartPolicy == "Never":
                    return await self.report("Failed" if self.process.returncode else "Succeeded", ended)
                self.last_state = ended
                await self.report("Running", {"waiting": {"reason": "CrashLoopBackOff"}})
                await asyncio.sleep(SECONDS_BEFORE_A_RESTART)
                self.restarts += 1

    async def run_once(self):
        variables = await self.environment()
        command = [
            re.sub(r"\$\((\w+)\)", lambda name: variables[name[1]], word).replace("0.0.0.0", self.ip)
            for word in self.spec.args
        ]
        with self.log.open("a") as log:
            self.process = await asyncio.create_subprocess_exec(
                *command, env=variables, cwd=variables["HOME"], stdout=log, stderr=log, process_group=0
            )
        await self.report("Running", {"running": {}})
        while self.process.returncode is None:
            if await self.answers_probe():
                await self.report("Running", {"running": {}}, ready=True)
                break
            await asyncio.sleep(0.2)
        status = await self.process.wait()
        return {"terminated": {"exitCode": status, "reason": "Error" if status else "Completed"}}

    async def answers_probe(self):
        if "readinessProbe" not in self.spec:
            return True
        probe = self.spec.readinessProbe.httpGet
        (port,) = [port.containerPort for port in self.spec.ports if port.name == probe.port]
        with suppress(aiohttp.ClientError):
            async with aiohttp.request("GET", f"http://{self.ip}:{port}{probe.path}") as response:
                return response.ok
        return False

    async def report(self, phase, state, ready=False):
        container = {"name": self.spec.name, "image": self.spec.image, "imageID": "", "ready": ready}
        container |= {"state": state, "lastState": self.last_state, "restartCount": self.restarts}
        conditions = [{"type": kind, "status": str(ready)} for kind in ("Ready", "ContainersReady")]
        status = {"phase": phase, "conditions": conditions, "containerStatuses": [container]}
        await self.pod.patch({"status": status}, subresource="status")

    def kill(self):
        if self.process is not None:
            with suppress(ProcessLookupError):
                os.killpg(self.process.pid, signal.SIGKILL)


class Kubelet:
    def __init__(self, folder):
        self.folder = folder
        self.containers, self.tasks, self.started = {}, {}, set()

    async def serve(self):
        """Answer the API server on a loopback port, and register as a node."""
        app = web.Application()
        app.router.add_get("/containerLogs/{namespace}/{pod}/{container}", self.send_log)
        app.router.add_get("/portForward/{namespace}/{pod}", self.forward_port)
        runner = web.AppRunner(app)
        await runner.setup()
        tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        tls.load_cert_chain(self.folder.parent / "tls.crt", self.folder.parent / "tls.key")
        await web.TCPSite(runner, "127.0.0.1", 0, ssl_context=tls).start()
        status = {
            "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": runner.addresses[0][1]}},
        }
        await (await Node({"metadata": {"name": NODE}, "status": status})).create()

    async def send_log(self, request):
        lines = self.containers[request.match_info["pod"]].log.read_text().splitlines(keepends=True)
        return web.Response(text="".join(lines[-int(request.query.get("tailLines", 0)) :]))

    async def forward_port(self, request):
        port = int(request.query["port"])
        reader, writer = await asyncio.open_connection(self.containers[request.match_info["pod"]].ip, port)
        socket = web.WebSocketResponse(max_msg_size=0)
        await socket.prepare(request)
        # Each message starts with its channel, 0 for data and 1 for errors. Each channel opens with the port.
        for channel in (b"\0", b"\1"):
            await socket.send_bytes(channel + port.to_bytes(2, "little"))

        async def from_pod():
            with suppress(OSError):
                while data := await reader.read(2**15):
                    await socket.send_bytes(b"\0" + data)
            await socket.close()

        copying = asyncio.create_task(from_pod())
        async for message in socket:
            writer.write(message.data[1:])
        copying.cancel()
        writer.close()
        return socket

    async def sync_pods(self, api):
        async for pod in api.get(Pod, namespace=kr8s.ALL):
            with suppress(kr8s.NotFoundError, kr8s.ServerError):  # The pod may go at any moment.
                if "deletionTimestamp" in pod.metadata:
                    self.stop(pod.name)
                    await pod.delete(force=True)
                elif "nodeName" not in pod.spec:
                    await self.place(api, pod)
                elif pod.metadata.uid not in self.started:  # Not by name, which the next job's pod reuses.
                    self.started.add(pod.metadata.uid)
                    self.containers[pod.name] = Container(pod, self.folder)
                    self.tasks[pod.name] = asyncio.create_task(self.containers[pod.name].run())

    async def place(self, api, pod):
        """Do kube-scheduler's work, of which only the check for claims matters here."""
        claims = [v.persistentVolumeClaim.claimName for v in pod.spec.volumes if "persistentVolumeClaim" in v]
        if missing := [claim for claim in claims if not (self.folder / claim).exists()]:
            reason = {"reason": "Unschedulable", "message": f'persistentvolumeclaim "{missing[0]}" not found'}
            conditions = [{"type": "PodScheduled", "status": "False", **reason}]
            return await pod.patch({"status": {"conditions": conditions}}, subresource="status")
        binding = {"metadata": {"name": pod.name}, "target": {"name": NODE}}
        async with api.call_api("POST", namespace=pod.namespace, url="bindings", json=binding):
            pass

    def stop(self, name):
        if name in self.tasks:
            self.tasks.pop(name).cancel()
            self.containers.pop(name).kill()

    async def run(self):
        stopping = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stopping.set)
        api = await kr8s.asyncio.api()
        await self.serve()
        try:
            while not stopping.is_set():
                await self.sync_pods(api)
                await asyncio.sleep(0.3)
        finally:
            for name in list(self.tasks):
                self.stop(name)


if __name__ == "__main__":
    asyncio.run(Kubelet(Path(sys.argv[1])).run())
