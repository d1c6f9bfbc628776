"""The Ray examples on a local cluster, each with a worker that is killed midway."""

import ipaddress
import itertools
import json
import os
import socket
import sys
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import hf_hub_download
from mortal import Mortal

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

HERE = Path(__file__).parent
EXAMPLES = HERE.parents[1] / "examples"
sys.path.insert(0, str(EXAMPLES))
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

from ray_cluster import local_cluster  # noqa: E402

# isort: split
import onnxruntime  # noqa: E402
import psutil  # noqa: E402
import pyarrow.parquet  # noqa: E402
import ray_embed  # noqa: E402
import ray_serve  # noqa: E402
import similarity  # noqa: E402
from embedder import Embedder  # noqa: E402
from ray import serve  # noqa: E402

TEXTS = [
    f"The {who} {does} {where} {count} times."
    for who, does, where, count in itertools.product(
        ["cat", "banker", "naïve glassblower", "猫"],
        ["sleeps", "sang a song", "ran"],
        ["at home", "by the old mill", "here", "on Mars"],
        range(4),
    )
]
PATIENCE = 300


@pytest.fixture(scope="module")
def expected():
    """ONNX Runtime's vector for each text."""
    reference = onnxruntime.InferenceSession(
        hf_hub_download(similarity.REPOSITORY, "onnx/model.onnx")
    )
    return similarity.embed(reference, similarity.tokenize(TEXTS))


@pytest.fixture(scope="module")
def cluster(tmp_path_factory, embedders):
    """Gives the file in which the guard notes any attempt on another host."""
    folder = tmp_path_factory.mktemp("ray")
    paths = [HERE / "guard", HERE, EXAMPLES, *filter(None, [os.environ.get("PYTHONPATH")])]
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FRIT_TEST_REFUSALS", str(refusals := folder / "refusals"))
        patch.setenv("PYTHONPATH", os.pathsep.join(map(str, paths)))
        for name in ("http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"):
            patch.delenv(name, raising=False)
        refusals.touch()
        with local_cluster(3):
            yield refusals


@pytest.fixture(scope="module")
def embedders(tmp_path_factory, expected):
    """Fetched and compiled before the cluster starts, as in the examples."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("FRIT_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield Embedder(), Embedder(ray_serve.GEARS)


def assert_stays_on_this_machine(refusals):
    assert refusals.read_text() == ""
    addresses = []
    for process in psutil.Process().children(recursive=True):
        try:
            addresses += [end.ip for c in process.net_connections() for end in c[3:5] if end]
        except psutil.NoSuchProcess:
            continue
    assert addresses
    for address in set(addresses):
        assert ipaddress.ip_address(address.removeprefix("::ffff:")).is_loopback, address


def test_a_data_set_loses_no_row_with_a_worker(embedders, cluster, expected, tmp_path):
    (tmp_path / "texts.txt").write_text("\n\n".join(TEXTS))
    embedder = Mortal(embedders[0], TEXTS[100], tmp_path)
    ray_embed.write_embeddings(
        ray_embed.read_rows(tmp_path / "texts.txt"), tmp_path / "out", embedder, 2
    )
    table = pyarrow.parquet.read_table(tmp_path / "out").sort_by("line").to_pydict()
    assert embedder.grave.exists()
    assert (table["line"], table["text"]) == (list(range(1, 2 * len(TEXTS), 2)), TEXTS)
    np.testing.assert_allclose(table["embedding"], expected, rtol=0, atol=1e-5)
    assert_stays_on_this_machine(cluster)


def post(port, body):
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with direct.open(f"http://127.0.0.1:{port}", body, PATIENCE) as response:
            return response.status, json.load(response)
    except urllib.error.HTTPError as refusal:
        return refusal.code, refusal.read()


def test_a_server_loses_no_request_with_a_worker(embedders, cluster, expected, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    embedder = Mortal(embedders[1], TEXTS[100], tmp_path)
    bad = [b"", b"[]", b'{"text": 7}', b'{"txt": "a"}', b'{"text": "\\ud800"}', b"\xff"]
    bodies = [json.dumps({"text": text}).encode() for text in TEXTS]
    ray_serve.start(embedder, port, 2)
    try:
        assert post(port, bodies[0])[1]["gear"] == 1
        with ThreadPoolExecutor(24) as clients:
            replies = list(clients.map(post, itertools.repeat(port), bad + bodies))
        assert post(port, json.dumps({"text": "word " * 5000}).encode())[0] == 200
        assert_stays_on_this_machine(cluster)
    finally:
        serve.shutdown()
    assert [status for status, _ in replies] == [400] * len(bad) + [200] * len(TEXTS)
    assert embedder.grave.exists()
    found = [reply["embedding"] for _, reply in replies[len(bad) :]]
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-5)
    batches = embedder.batches()
    assert all(gear == min(g for g in ray_serve.GEARS if g >= size) for _, size, gear in batches)
    assert any(size > 1 for _, size, _ in batches)


@pytest.mark.parametrize(
    ("content", "encoding"),
    [
        ("\ufeffcafé\r\n\r\n a\u2028b \r\n".encode(), "utf-8-sig"),
        ("café\r\r a\u2028b".encode("utf-16"), "utf-16"),
    ],
)
def test_lines_are_read_as_editors_save_them(tmp_path, content, encoding):
    (tmp_path / "texts.txt").write_bytes(content)
    rows = ray_embed.read_rows(tmp_path / "texts.txt", encoding)
    assert rows == [{"line": 1, "text": "café"}, {"line": 3, "text": "a\u2028b"}]


@pytest.mark.parametrize("content", ["café".encode("cp1252"), "cafe".encode("utf-16-le")])
def test_another_encoding_has_to_be_named(tmp_path, content):
    (tmp_path / "texts.txt").write_bytes(content)
    with pytest.raises(SystemExit, match="--encoding"):
        ray_embed.read_rows(tmp_path / "texts.txt")
