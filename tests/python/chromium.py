"""Runs exported programs in headless Chromium, and holds them to the CPU's digests.

The page takes its cases from a server on loopback and posts each outcome back, so no browser driver
is needed. As a script, it runs seeded random programs:

    PYTHONPATH=build/python python tests/python/chromium.py --count 300
"""

import argparse
import contextlib
import http.server
import json
import os
import queue
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import programs

import samebits as sb

FLAGS = (
    "--headless",
    "--no-sandbox",  # Containers lack what it needs, and the pages are the tests' own.
    "--disable-dev-shm-usage",
    "--enable-unsafe-webgpu",
    "--use-webgpu-adapter=swiftshader",
    "--disable-gpu-watchdog",
    # Nothing but the tests' server is reached.
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--disable-background-networking",
    "--disable-component-update",
    "--no-first-run",
)
PAGE = '<!doctype html><body><script type="module" src="browser_page.js"></script>'


@contextlib.contextmanager
def serve(folder: Path, posts: queue.Queue[Any]) -> Iterator[str]:
    """Gives the address of the folder. What pages post goes to the queue."""

    class Handler(http.server.SimpleHTTPRequestHandler):
        def __init__(self, *arguments: Any) -> None:
            super().__init__(*arguments, directory=str(folder))

        def do_POST(self) -> None:
            posts.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

        def log_message(self, *_: Any) -> None:
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/"
        finally:
            server.shutdown()


@contextlib.contextmanager
def chromium(url: str, log: Path) -> Iterator[subprocess.Popen[bytes]]:
    program = shutil.which("chromium")
    if program is None:
        raise RuntimeError("Chromium is not installed.\nFix: sudo apt-get install chromium")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home, log.open("wb") as output:
        process = subprocess.Popen(
            [program, *FLAGS, f"--user-data-dir={home}", "--enable-logging=stderr", url],
            stdout=output,
            stderr=output,
            env=os.environ | {"HOME": home, "TMPDIR": home},
            start_new_session=True,
        )
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


class Site:
    """A folder of cases. Each names a function of browser_page.js, and its arguments."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.cases: dict[str, list[Any]] = {}
        self.expected: dict[str, Any] = {}
        self.stored = 0
        sb.export(sb.negative, sb.zeros(1), path=folder)  # For the module.
        shutil.copy(Path(__file__).with_name("browser_page.js"), folder)
        (folder / "index.html").write_text(PAGE)

    def store(self, array: sb.Array) -> dict[str, Any]:
        """What the page needs to fetch an array."""
        self.stored += 1
        host = np.asarray(array)
        (self.folder / f"{self.stored}.data").write_bytes(host.tobytes())
        return {"dtype": host.dtype.name, "shape": host.shape, "file": f"{self.stored}.data"}

    def add_program(self, name: str, function: Callable[..., Any], *inputs: Any) -> None:
        """`function` returns a list of arrays."""
        arrays = [sb.asarray(each) for each in inputs]
        sb.export(function, *arrays, path=self.folder / name, target="webgpu")
        self.cases[name] = ["digestsOfRun", name, [self.store(array) for array in arrays]]
        self.expected[name] = [sb.digest(output) for output in function(*arrays)]

    def plan(self, name: str) -> dict[str, Any]:
        return json.loads((self.folder / name / "plan.json").read_text())

    def visit(self, patience: float = 120) -> Iterator[tuple[str, Any]]:
        """Each case's name and outcome: a result, or an error's `kind` and `message`."""
        (self.folder / "cases.json").write_text(json.dumps(list(self.cases.items())))
        posts: queue.Queue[Any] = queue.Queue()
        log = self.folder / "chromium.log"
        with serve(self.folder, posts) as url, chromium(url, log) as process:
            for name in self.cases:
                deadline = time.monotonic() + patience
                while posts.empty():
                    if process.poll() is not None or time.monotonic() > deadline:
                        tail = log.read_text(errors="replace")[-3000:]
                        raise RuntimeError(f"Chromium did not answer for {name}:\n{tail}")
                    time.sleep(0.01)
                yield name, posts.get()


def add_random_program(site: Site, seed: int, limit: int) -> None:
    program = programs.generate(seed, limit=limit, dtypes=programs.dtypes_of(["webgpu"]))
    site.add_program(f"seed-{seed}", program.compute, *program.inputs().values())


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--count", type=int, default=100, help="how many programs")
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--limit", type=int, default=programs.LIMIT, help="most elements")
    options = parser.parse_args()
    os.environ.setdefault("SAMEBITS_DEBUG", "strict")
    failures, start = 0, time.time()
    with tempfile.TemporaryDirectory() as folder:
        site = Site(Path(folder))
        for seed in range(options.first, options.first + options.count):
            try:
                add_random_program(site, seed, options.limit)
            except sb.Error as error:
                failures += 1
                print(f"seed-{seed}: {error}\n", flush=True)
        for name, outcome in site.visit():
            if outcome != site.expected[name]:
                failures += 1
                print(f"{name}: {outcome}\n", flush=True)
    seconds = time.time() - start
    print(f"{options.count} programs from {options.first}: {failures} failures, {seconds:.0f} s")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
