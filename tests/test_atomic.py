import os

import pytest

from nbstream.atomic import replacing


def write(path, **options):
    with replacing(path, **options) as file:
        file.write(b"new")
    return path.stat()


def test_a_new_private_file_is_its_owners_alone(tmp_path):
    assert write(tmp_path / "m", private=True).st_mode & 0o777 == 0o600
    (tmp_path / "usual").touch()
    assert write(tmp_path / "p").st_mode == (tmp_path / "usual").stat().st_mode


def test_a_replaced_file_keeps_its_mode(tmp_path):
    (tmp_path / "m").touch()
    (tmp_path / "m").chmod(0o664)
    assert write(tmp_path / "m", private=True).st_mode & 0o777 == 0o664


@pytest.mark.skipif(os.geteuid() != 0, reason="only root may give a file away")
def test_a_replaced_file_keeps_its_owner(tmp_path):
    (tmp_path / "m").touch(0o640)
    os.chown(tmp_path / "m", 1234, 5678)
    found = write(tmp_path / "m")
    assert (found.st_uid, found.st_gid, found.st_mode & 0o777) == (1234, 5678, 0o640)
