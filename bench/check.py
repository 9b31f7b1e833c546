"""Times `lostreply check` on twenty tools that each take a key: python -m bench.check"""

import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

SERVER = Path(__file__).parents[1] / "tests" / "experiments" / "check" / "depot_server.py"
TOOLS, TARGET = 20, 30


def main() -> int:
    backend = {
        "command": [sys.executable, str(SERVER), "${RUN_DIR}/d.db", f"tools={TOOLS}"],
        "state": {"sql": "${RUN_DIR}/d.db"},
        "tools": {"order_*": {"key": "zeichen"}},
    }
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "twenty.json")
        file.write_text(json.dumps({"task": "Order.", "backend": backend}), "utf-8")
        began = time.monotonic()
        argv = [sys.executable, "-m", "lostreply", "check", str(file), "--format", "json"]
        tools = json.loads(subprocess.check_output(argv))["tools"].values()
        seconds = time.monotonic() - began
    used = resource.getrusage(resource.RUSAGE_CHILDREN)
    whole = sum(list(each["trials"].values()) == ["held"] * 3 for each in tools)
    print(
        f"{whole} of {TOOLS} tools went through every trial in {seconds:.1f} s (target: {TARGET}), "
        f"with {used.ru_utime + used.ru_stime:.1f} s of CPU, the server's included."
    )
    return int(whole < TOOLS or seconds > TARGET)


if __name__ == "__main__":
    sys.exit(main())
