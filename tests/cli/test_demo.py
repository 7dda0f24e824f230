import subprocess
import sys
from zipfile import ZipFile

from streamforest.cli.demo.fleet import INJECTED


def test_the_demo_runs_from_a_wheel_outside_the_checkout(pytestconfig, tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", tmp_path, pytestconfig.rootpath]
    subprocess.run(build, check=True, capture_output=True)
    ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path)  # The working folder comes first on Python's path.
    demo = subprocess.run([sys.executable, "-m", "streamforest", "demo"], cwd=tmp_path, capture_output=True, text=True)

    assert (demo.returncode, demo.stderr) == (0, "")
    assert list(tmp_path.glob("streamforest/trees/__pycache__/*.nbi"))
    assert demo.stdout.startswith("Generated data")
    assert demo.stdout.count(": paged") == len(INJECTED)
    assert "10 entities with team=search: latency_ms too high" in demo.stdout
    assert list(tmp_path.glob("streamforest/runtime/pages/static/plots.js"))
    assert "False pages: 0." in demo.stdout
