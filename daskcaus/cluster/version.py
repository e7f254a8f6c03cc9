"""The installed version, which the client, the scheduler and every worker must share."""

from importlib.metadata import version

VERSION = version("daskcaus")
