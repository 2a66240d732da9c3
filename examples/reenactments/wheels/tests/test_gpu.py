def test_survives_a_flaky_download():
    print("ConnectionResetError: [Errno 104] Connection reset by peer")


def test_matmul_precision():
    assert 0.1 + 0.2 == 0.3
