"""A call through the proxy beside the same call made directly, and the proxy's memory: `python -m benchmarks.proxy`."""

import argparse
import json
import sys
import tempfile
from pathlib import Path

import psutil

from benchmarks.backends import running
from benchmarks.measure import heading, measure, row

ROOT = Path(__file__).parents[1]
AGENT = ["env", "NO_PROXY=*", "no_proxy=*", sys.executable, "-E", str(ROOT / "benchmarks/arms/outside_agent.py")]
"""It ignores the proxy variables and the start-up hook, or its direct calls would be intercepted too."""
CHECK = {"name": "done", "assert": "answer == 'done'"}
STDIO = {"command": sys.executable, "args": ["-m", "benchmarks.backends", "stdio"], "cwd": str(ROOT)}


def run(url: str, *words: object) -> tuple[dict[str, list[float]], float]:
    """What the agent reports from one trial, and the runner's peak memory in megabytes."""
    peak = 0

    def watch(family: list[psutil.Process]) -> None:
        nonlocal peak
        peak = max(peak, family[0].memory_info().rss)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        command = [*AGENT, folder / "report", url, "{{ mcp_config }}", "{{ servers.api.url }}", *words]
        experiment = {
            "servers": {"shop": {"url": f"{url}/mcp"}, "stdio": STDIO, "api": {"http": f"{url}/api"}},
            "model": {"name": "benchmark", "base_url": f"{url}/v1"},
            "architecture": {"command": [*map(str, command)], "cwd": str(ROOT)},
            "scenario": {"name": "calls", "cases": [{"name": "all", "request": "Go."}], "checks": [CHECK]},
            "limits": {"turns": 10**6, "seconds": 3600},
            "gates": {"success_rate": {"min": 1}},
            "tracking": {"enabled": False},
        }
        (folder / "proxy.yaml").write_text(json.dumps(experiment))
        measure([sys.executable, "-m", "runner", "proxy.yaml", "--trust"], folder, watch=watch)
        return json.loads((folder / "report").read_text()), peak / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["calls", "streams"])
    parser.add_argument("--calls", type=int, default=300, help="of each kind, in each way")
    options = parser.parse_args()
    with running() as url:
        if options.only != "streams":
            heading("Call", "Directly", "Through the proxy", "Ratio")
            for name, (direct, proxied) in run(url, "calls", options.calls)[0].items():
                row(name, f"{direct:.2f} ms", f"{proxied:.2f} ms", f"{proxied / direct:.2f}")
        if options.only != "calls":
            heading("Stream", "The runner's peak memory")
            for megabytes in (10, 100):
                row(f"{megabytes:,} MB", f"{run(url, 'stream', megabytes)[1]:.0f} MB")


if __name__ == "__main__":
    main()
