import os
import time

LIB, TPU = os.environ["LIB"], os.environ["TPU"]

if LIB == "oldest":
    raise ImportError("these tests need a newer runtime")


def test_all_gather():
    assert LIB != "head" and (LIB, TPU) != ("nightly", "v4-8")
    time.sleep(3600)
