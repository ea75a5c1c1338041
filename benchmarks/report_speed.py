"""How long `repscope report` takes for 100 runs, start-up included.

Run: python benchmarks/report_speed.py [RUN]
They are copies of one run, as 5 methods on 4 tasks with 5 seeds. By default it is like the demo's.
"""

import itertools
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from timing import print_header, print_row, seconds

import repscope
from repscope.store.manifest import Manifest, RunName, write_manifest

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        run, study = Path(*sys.argv[1:] or [folder, "run"]), Path(folder, "study")
        if not run.exists():
            keys = "agent.shared_encoder=false", "measurement.rows=2048"
            repscope.train("assembly", *keys, "measurement.interval=50k", out=run).measure()
        names = [RunName(*each) for each in itertools.product("abcde", "wxyz", range(5))]
        for name in names:
            shutil.copytree(run, name.path(study))
        write_manifest(study, Manifest("copies", runs=names))
        command = sys.executable, "-m", "repscope", "report", study
        time = seconds(lambda: subprocess.run(command, check=True, capture_output=True))
    print_header("runs", "seconds")
    print_row(len(names), f"{time:.1f}")
