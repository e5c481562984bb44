import gzip
import hashlib
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from siruos.errors import SiruosError
from siruos_producers import open_source
from siruos_producers.datasets.download import Download, fetch


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("SIRUOS_DATA", str(tmp_path / "data"))
    (tmp_path / "data").mkdir()
    return tmp_path / "data"


@pytest.fixture
def served(tmp_path, monkeypatch):
    """A file on a loopback server."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "rows").write_bytes(b"1,2\n" * 5000)
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as web:
        threading.Thread(target=web.serve_forever, args=(0.01,)).start()
        checksum = hashlib.sha256(b"1,2\n" * 5000).hexdigest()
        yield Download("rows.csv", f"http://127.0.0.1:{web.server_port}/rows", checksum)
        web.shutdown()


def rows(name, *settings):
    return open_source(f"{name}:{','.join(settings)}", download=False).table().to_pylist()


def test_a_dataset_is_downloaded_once(folder, served, tmp_path):
    assert fetch(served).read_bytes() == b"1,2\n" * 5000
    (tmp_path / "rows").unlink()
    assert fetch(served) == folder / "rows.csv"


@pytest.mark.parametrize("fault", ["checksum", "not found", "not allowed"])
def test_a_failed_download_says_which_file_to_put_where(folder, served, fault):
    download = {
        "checksum": served._replace(sha256="0" * 64),
        "not found": served._replace(url=served.url + "x"),
    }.get(fault, served)
    with pytest.raises(SiruosError) as raised:
        fetch(download, allowed=fault != "not allowed")
    assert f"Get {download.url} and save it as {folder / 'rows.csv'}" in str(raised.value)
    assert not list(folder.iterdir())


def test_shuttle_equals_rivers():
    from river import datasets

    source = open_source("shuttle")
    assert source.rows == len(source.table())
    assert source.table().to_pylist() == [x | {"anomaly": y} for x, y in datasets.Shuttle()]


def test_covertypes_flags_are_categories(folder):
    line = ",".join(map(str, [*range(10), 1, *[0] * 43, 7]))
    (folder / "covtype.data.gz").write_bytes(gzip.compress(f"{line}\n".encode()))
    [row] = rows("covertype")
    assert (len(row), row["slope"], row["cover_type"]) == (55, 2, 7)
    assert row["wilderness_1"] is True
    assert row["soil_40"] is False


@pytest.mark.parametrize(
    ("file", "setting"), [("kddcup.data_10_percent.gz", ""), ("kddcup.data.gz", "full=true")]
)
def test_kdd99_is_normal_against_attack(folder, file, setting):
    features = "0,tcp,http,SF" + ",1" * 20 + ",0.50" * 7 + ",9,9" + ",0.25" * 8
    (folder / file).write_bytes(gzip.compress(f"{features},normal.\n{features},pod.\n".encode()))
    assert [row["label"] for row in rows("kdd99", setting)] == ["normal", "attack"]
    assert [row["label"] for row in rows("kdd99", setting, "binary=no")] == ["normal", "pod"]


def test_bank_marketing_is_read_from_its_archive(folder):
    line = '30;"chef";"single";"none";"no";-5;"no";"no";"phone";1;"may";60;1;-1;0;"other";"yes"'
    with zipfile.ZipFile(folder / "bank.zip", "w") as archive:
        archive.writestr("bank-full.csv", f"header\r\n{line}\r\n")
    [row] = rows("bank-marketing")
    assert (row["job"], row["balance"], row["y"]) == ("chef", -5, "yes")


@pytest.mark.parametrize(
    ("name", "file"), [("covertype", "covtype.data.gz"), ("bank-marketing", "bank.zip")]
)
def test_a_damaged_dataset_is_named(folder, name, file):
    (folder / file).write_text("<html>Please log in</html>")
    with pytest.raises(SiruosError, match=f"Cannot read .*{file}"):
        rows(name)


def test_intel_lab_is_replayed_in_time_order(folder):
    lines = [
        "2004-03-01 10:00:02.5 3 1 20.5 40.0 100.0 2.7",
        "2004-03-01 10:00:04 4 1 21.5 41.0  2.6",  # No fraction of a second, and no light.
        "2004-03-01 10:00:01.123456 1 3 22.5 42.0 120.0 2.5",
        "2004-03-01 10:00:03.9 2 58 23.5",
        "2004-03-01 10:00:00.1 9 65407 1.0 1.0 1.0 1.0",
        "2004-03-01 10:00:00.2 9     ",
    ]
    (folder / "intel-lab.txt.gz").write_bytes(gzip.compress("\r\n".join(lines).encode()))
    found = rows("intel-lab")
    assert [row["mote"] for row in found] == [3, 1, 58, 1]
    assert list(found[-1].values()) == [4, 21.5, 41.0, None, 2.6, 1]
    assert [row["mote"] for row in rows("intel-lab", "order=file")] == [1, 1, 3, 58]
    assert [row["mote"] for row in rows("intel-lab", "motes=3")] == [1, 1, 0, 1]
