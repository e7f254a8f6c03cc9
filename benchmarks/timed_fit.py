"""One fit on warm workers of 2 GB, through the public API alone, so that any release can run it.

`benchmarks.scale` starts it as a script, with the chosen release on the path. It prints one line of JSON.
"""

import argparse
import json
import os
import time
import warnings
from pathlib import Path

import psutil

import daskcaus as dc


def _usage(processes):
    return time.perf_counter(), sum(sum(process.cpu_times()[:2]) for process in processes)


def _peak_megabytes(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return round(int(status.split("VmHWM:")[1].split()[0]) * 1024 / 1e6)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bags")
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--prototypes", type=int)
    parser.add_argument("--then", nargs="*", default=[], help="methods to time after the fit")
    parser.add_argument("--on", help="other bags for those methods")
    parser.add_argument("--save", help="where to keep the model")
    options = parser.parse_args()
    warnings.simplefilter("ignore", dc.DaskcausWarning)
    bags, model = dc.open_bags(options.bags), dc.MIMLCausal(options.prototypes or "auto")
    asked = dc.open_bags(options.on) if options.on else bags
    with dc.connect(workers=options.workers, memory_limit="2GB") as client:
        # A small fit has the workers import everything and load the compiled kernels.
        dc.MIMLCausal(8).fit(dc.datasets.digit_bags(100))
        pids = set(client.run(os.getpid).values())
        own, *workers = processes = [psutil.Process(), *map(psutil.Process, pids)]
        figures = {}
        for method in ["fit", *options.then]:
            before = _usage(processes)
            getattr(model, method)(
                bags if method == "fit" else asked, **{"remove": 0} if method == "what_if" else {}
            )
            wall, cpu = (round(end - start, 2) for start, end in zip(before, _usage(processes), strict=True))
            figures[f"{method} s"] = wall
            if method == "fit":
                figures |= {"fit CPU s": cpu, "client MB": _peak_megabytes(own)}
        if set(client.run(os.getpid).values()) != pids:
            raise SystemExit("A worker was killed.")
        figures["worker MB"] = max(map(_peak_megabytes, workers))
    if options.save:
        model.save(options.save, overwrite=True)
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
