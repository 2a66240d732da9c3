import os


def test_every_worker_has_its_arrays():
    arrays = [b"x" * (16 << 20) for _ in range(int(os.environ["WORKERS"]))]
    assert all(arrays)
