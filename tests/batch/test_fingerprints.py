import os

import pytest

from speakrs_py.batch.fingerprints import of_audio


@pytest.mark.parametrize("place", [0, 2**16, 2**20 + 1, 2**21 - 1])
def test_any_edit_of_a_short_file_shows_even_with_its_time_put_back(place, tmp_path):
    (path := tmp_path / "a.wav").write_bytes(data := bytearray(2**21))
    before, status = of_audio(path), path.stat()
    data[place] = 1
    path.write_bytes(data)
    os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert of_audio(path) != before


@pytest.mark.parametrize("size, counts", [(2**21, False), (2**21 + 1, True)])
def test_the_time_counts_only_where_the_contents_are_sampled(size, counts, tmp_path):
    (path := tmp_path / "a.wav").write_bytes(bytes(size))
    before = of_audio(path)
    os.utime(path, (0, 0))
    assert of_audio(path).content == before.content
    assert (of_audio(path) != before) == counts
