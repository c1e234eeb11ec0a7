"""Loaded by executors' Python: holds one task up at its very end, so that a test can kill its worker.

By then Spark has been handed all of the task's output, which must not count. PAUSE_TASK is the step
and the task's number. The first attempt writes its process id to PAUSE_FILE; later ones go through.
"""

import os
import subprocess
import time

wait = subprocess.Popen.wait


def pause_once(child, timeout=None):
    status = wait(child, timeout)
    mark = os.environ["PAUSE_FILE"]
    if child.args[3:5] == os.environ["PAUSE_TASK"].split() and not os.path.exists(mark):
        with open(mark, "x") as file:
            file.write(f"{os.getpid()}\n")
        time.sleep(600)
    return status


subprocess.Popen.wait = pause_once
