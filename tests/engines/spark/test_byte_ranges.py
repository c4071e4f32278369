import pytest

from sparkcm.engines.spark.byte_ranges import lines_between


@pytest.mark.parametrize("text", [b"one\n\na longer line\r\nx\n", b"\nno end\nto this"])
def test_wherever_a_file_is_cut_each_line_is_read_once_and_whole(tmp_path, text):
    (path := tmp_path / "lines").write_bytes(text)
    for first in range(1, len(text)):
        for second in range(first, len(text)):
            bounds = (0, first), (first, second), (second, len(text))
            parts = [b"".join(lines_between(str(path), *each)) for each in bounds]
            assert [x for part in parts for x in part.splitlines(True)] == text.splitlines(True)
