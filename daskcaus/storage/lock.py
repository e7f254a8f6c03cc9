"""One writer at a time, on any file system: announce yourself, then look for others."""

import itertools
import os
import random
import socket
import threading
import time
import uuid
import warnings
from contextlib import suppress

import psutil

from daskcaus.errors import DaskcausWarning, StoreError

from .digest import digest
from .location import Location

LOCK_PREFIX = ".daskcaus-writer-"
VOID_LOCK = f"{LOCK_PREFIX}void"
HEARTBEAT_SECONDS = 10
EXPIRY_SECONDS = 120
_ATTEMPTS = 6


class WriterLock:
    """An empty file whose name says who is writing, refreshed for as long as they do.

    The name carries everything, so the lock appears in one step even on S3. A lock left by a dead
    process of this machine is void at once, and one from another machine when it has expired.
    """

    def __init__(self, location: Location) -> None:
        self._location = location
        self.key = _new_key()
        self._released = threading.Event()
        self._heartbeat = threading.Thread(target=self._beat, daemon=True, name="daskcaus-writer-lock")

    def acquire(self, *, wait: bool) -> bool:
        """Take the lock, or else wait for it or raise. Return whether a dead writer had been here."""
        for attempt in itertools.count(1):
            self._location.write(self.key)
            others = [n for n in self._location.names() if n.startswith(LOCK_PREFIX) and n != self.key]
            n_alive = sum(map(self._is_alive, others))
            if not n_alive:
                break
            self._location.delete(self.key)
            self.key = _new_key()  # Whoever saw the old one vanish may yet delete it as a dead writer's.
            if attempt == _ATTEMPTS:
                busy = f"Another process is writing {self._location}."
                expiry = f"If it died on another machine, its lock expires within {EXPIRY_SECONDS} seconds."
                if not wait:
                    raise StoreError(f"{busy} Wait for it, or write elsewhere. {expiry}")
                warnings.warn(f"{busy} This one waits its turn. {expiry}", DaskcausWarning, stacklevel=2)
            # Writers that arrive together all step back, the longer the more they are. Chance lets one in.
            time.sleep(random.SystemRandom().uniform(0, 0.1 if attempt < _ATTEMPTS else 2 * n_alive))
        for key in others:
            self._location.delete(key)
        self._heartbeat.start()
        return bool(others)

    def is_held(self) -> bool:
        return self._location.exists(self.key)

    def release(self, *, tidy: bool = True) -> None:
        """Let go. Unless all is tidy, leave a void lock, which tells the next writer to clean up."""
        self._released.set()
        if self._heartbeat.is_alive():
            self._heartbeat.join()
        if not tidy:
            self._location.write(VOID_LOCK)
        self._location.delete(self.key)

    def _beat(self) -> None:
        while not self._released.wait(HEARTBEAT_SECONDS):
            with suppress(StoreError):  # the writer's own next operation will report the trouble
                if self.is_held():
                    self._location.write(self.key)

    def _is_alive(self, key: str) -> bool:
        machine, *process = key.removeprefix(LOCK_PREFIX).split("-")
        if not process:
            return False
        if machine == _machine():
            return _start_time(int(process[0])) == process[1]
        # Both times come from the file server, so the machines' clocks need not agree.
        now, then = self._location.modified(self.key), self._location.modified(key)
        return then is not None and (now is None or now - then < EXPIRY_SECONDS)


def _new_key() -> str:
    return f"{LOCK_PREFIX}{_machine()}-{os.getpid()}-{_start_time(os.getpid())}-{uuid.uuid4().hex}"


def _machine() -> str:
    """Names the space in which process ids mean something; containers may share a host name."""
    namespace = 0
    with suppress(OSError):
        namespace = os.stat("/proc/self/ns/pid").st_ino  # noqa: PTH116
    return digest(socket.gethostname(), namespace)[:12]


def _start_time(pid: int) -> str | None:
    """When a live process started, which tells it from a later one with the same id."""
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        if process.status() != psutil.STATUS_ZOMBIE:
            # Linux counts from the boot time, which moves whenever the clock is set.
            return str(round(100 * (process.create_time() - (psutil.boot_time() if psutil.LINUX else 0))))
    return None
