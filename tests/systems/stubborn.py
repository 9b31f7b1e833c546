"""A process that heeds neither the end of its input nor SIGTERM, and starts two more such.

    python stubborn.py FOLDER [SCRIPT ARGUMENT...]

Each names a file in FOLDER after its pid. One leaves the group. SCRIPT is run meanwhile.
"""

import os
import runpy
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

_, folder, *sys.argv = sys.argv
signal.signal(signal.SIGTERM, signal.SIG_IGN)
threading.Thread(target=time.sleep, args=(120,)).start()
if sys.argv != ["leaf"]:
    for detached in (False, True):
        subprocess.Popen(
            [sys.executable, "-S", __file__, folder, "leaf"],
            stdin=subprocess.DEVNULL,
            start_new_session=detached,
        )
Path(folder, f"{os.getpid()}.pid").touch()
if sys.argv not in ([], ["leaf"]):
    runpy.run_path(sys.argv[0])
