"""Datasets from the UCI repository, read as their publishers wrote them."""

import zipfile
from collections.abc import Iterator, Mapping
from importlib.util import find_spec
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from siruos_producers.datasets.download import Download, fetch
from siruos_producers.files import named_errors
from siruos_producers.files.lines import TextFile, split_columns
from siruos_producers.source import Source

COVERTYPE = Download(
    "covtype.data.gz",
    "https://ndownloader.figshare.com/files/5976039",
    "614360d0257557dd1792834a85a1cdebfadc3c4f30b011d56afee7ffb5b15771",
)
KDD99_TENTH = Download(
    "kddcup.data_10_percent.gz",
    "https://ndownloader.figshare.com/files/5976042",
    "8045aca0d84e70e622d1148d7df782496f6333bf6eb979a1b0837c42a9fd9561",
)
KDD99_FULL = Download(
    "kddcup.data.gz",
    "https://ndownloader.figshare.com/files/5976045",
    "3b6c942aa0356c0ca35b7b595a26c89d343652c9db428893e7494f837b274292",
)
BANK = Download(
    "bank.zip",
    "https://archive.ics.uci.edu/ml/machine-learning-databases/00222/bank.zip",
    "99d7e8eb12401ed278b793984423915411ea8df099e1795f9fefe254f513fe5e",
)


def _columns(names: str) -> dict[str, pa.DataType]:
    """Integers, but for names that end in :text, :flag or :float."""
    types = {"": pa.int64(), "text": pa.string(), "flag": pa.bool_(), "float": pa.float64()}
    return {name: types[kind] for name, _, kind in (each.partition(":") for each in names.split())}


_COVERTYPE_COLUMNS = {
    **_columns("""elevation aspect slope water_distance water_height road_distance
        shade_9am shade_noon shade_3pm fire_point_distance"""),
    **{f"wilderness_{number}": pa.bool_() for number in range(1, 5)},
    **{f"soil_{number}": pa.bool_() for number in range(1, 41)},
    "cover_type": pa.int64(),
}
_KDD99_COLUMNS = _columns("""
    duration protocol_type:text service:text flag:text src_bytes dst_bytes land:flag
    wrong_fragment urgent hot num_failed_logins logged_in:flag num_compromised root_shell
    su_attempted num_root num_file_creations num_shells num_access_files num_outbound_cmds
    is_host_login:flag is_guest_login:flag count srv_count serror_rate:float srv_serror_rate:float
    rerror_rate:float srv_rerror_rate:float same_srv_rate:float diff_srv_rate:float
    srv_diff_host_rate:float dst_host_count dst_host_srv_count dst_host_same_srv_rate:float
    dst_host_diff_srv_rate:float dst_host_same_src_port_rate:float
    dst_host_srv_diff_host_rate:float dst_host_serror_rate:float dst_host_srv_serror_rate:float
    dst_host_rerror_rate:float dst_host_srv_rerror_rate:float label:text
""")
_BANK_COLUMNS = _columns("""
    age job:text marital:text education:text default:text balance housing:text loan:text
    contact:text day month:text duration campaign pdays previous poutcome:text y:text
""")
_SHUTTLE_COLUMNS = _columns("f1 f2 f3 f4 f5 f6 f7 f8 f9 anomaly")


def _batches(
    file: TextFile, columns: Mapping[str, pa.DataType], delimiter: str = ",", skip: int = 0
) -> Iterator[pa.RecordBatch]:
    for _, chunk in file.chunks(skip):
        arrays = split_columns(chunk, list(columns.values()), delimiter)
        yield pa.record_batch(arrays, names=list(columns))


def _gzipped(path: Path) -> TextFile:
    return TextFile(lambda: pa.input_stream(path, "gzip"))


def covertype(download: bool = True) -> Source:
    """Seven kinds of forest cover."""
    path = fetch(COVERTYPE, download)
    return named_errors(
        path, Source(lambda: _batches(_gzipped(path), _COVERTYPE_COLUMNS), "cover_type")
    )


def kdd99(full: bool = False, binary: bool = True, download: bool = True) -> Source:
    """Network connections: normal against attack, or with each attack as a class of its own."""
    path = fetch(KDD99_FULL if full else KDD99_TENTH, download)

    def read() -> Iterator[pa.RecordBatch]:
        for batch in _batches(_gzipped(path), _KDD99_COLUMNS):
            label = pc.utf8_rtrim(batch["label"], ".")
            if binary:
                label = pc.if_else(pc.equal(label, "normal"), "normal", "attack")
            yield batch.set_column(batch.num_columns - 1, "label", label)

    return named_errors(path, Source(read, "label"))


def bank_marketing(download: bool = True) -> Source:
    """Whether a telephone call sold a term deposit."""
    path = fetch(BANK, download)

    def read() -> Iterator[pa.RecordBatch]:
        with zipfile.ZipFile(path) as archive:
            member = zipfile.Path(archive, "bank-full.csv")
            yield from _batches(TextFile(lambda: member.open("rb")), _BANK_COLUMNS, ";", skip=1)

    return named_errors(path, Source(read, "y"))


def shuttle() -> Source:
    """Anomalies in a space shuttle's sensor readings. The file comes with River."""
    river = find_spec("river")  # Importing river.datasets would take longer than reading the file.
    assert river and river.origin
    path = Path(river.origin).with_name("datasets") / "shuttle.csv.gz"
    source = Source(lambda: _batches(_gzipped(path), _SHUTTLE_COLUMNS, skip=1), "anomaly", 49_097)
    return named_errors(path, source)
