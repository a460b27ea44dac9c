import asyncio
import socket
from io import BytesIO

import psutil
import pytest

from cluster.installation import free_port
from fedsilo.cluster.store_client import StoreClient
from fedsilo.cluster.stored_model import StoredModel
from fedsilo.errors import FedsiloError
from fedsilo.spec.status import now
from fedsilo_operator.store import Folder, ModelStore, StoreError
from fedsilo_operator.store_server import serving_store

WEIGHTS = bytes(range(256)) * 10_000


@pytest.fixture
def store(tmp_path):
    return ModelStore(Folder(tmp_path / "store"))


@pytest.fixture
async def port(store):
    async with serving_store(store, port := free_port()):
        yield port


@pytest.fixture
def client(port):
    return StoreClient(lambda: socket.create_connection(("127.0.0.1", port)))


def keep(store, job, version, weights=WEIGHTS):
    contents = {"config.json": b"{}", "model.safetensors": weights}
    files = {
        name: store.add_file(f"{job}/{version}", name, BytesIO(content))
        for name, content in contents.items()
    }
    model = StoredModel(
        job=job, version=version, stored=now(), architecture="resnet18", scores={}, files=files
    )
    store.publish(model)
    return model


async def test_each_run_of_a_name_keeps_its_own_model(store, client, tmp_path):
    first, second = keep(store, "skin", "1"), keep(store, "skin", "2", b"other")
    keep(store, "skin-2", "1")
    assert await asyncio.to_thread(client.models, "skin") == [first, second]
    assert len(await asyncio.to_thread(client.models)) == 3
    await asyncio.to_thread(client.pull, first, tmp_path / "out")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == sorted(first.files)
    assert (tmp_path / "out" / "model.safetensors").read_bytes() == WEIGHTS


def test_a_half_stored_model_is_not_listed(store):
    assert store.models() == []
    store.add_file("skin/1", "model.safetensors", BytesIO(WEIGHTS))
    assert store.models() == []


async def test_a_damaged_model_leaves_no_file_behind(store, client, tmp_path):
    model = keep(store, "skin", "1")
    (tmp_path / "store/skin/1/model.safetensors").write_bytes(WEIGHTS[:-1])
    with pytest.raises(FedsiloError, match="damaged"):
        await asyncio.to_thread(client.pull, model, tmp_path / "out")
    assert list((tmp_path / "out").iterdir()) == []


async def test_only_listed_files_are_served(store, client, tmp_path):
    model = keep(store, "skin", "1")
    assert await asyncio.to_thread(client.models, "..") == []
    unlisted = model.model_copy(update={"files": {"manifest.json": ""}})
    with pytest.raises(FedsiloError, match="no such file"):
        await asyncio.to_thread(client.pull, unlisted, tmp_path / "out")


async def test_the_store_listens_on_loopback_only(port):
    listening = [c.laddr for c in psutil.Process().net_connections() if c.status == "LISTEN"]
    assert [address.ip for address in listening if address.port == port] == ["127.0.0.1"]


def test_a_newer_format_and_a_broken_volume_are_named(store, tmp_path):
    keep(store, "skin", "1")
    manifest = tmp_path / "store/skin/1/manifest.json"
    manifest.write_text(manifest.read_text().replace('"formatVersion":1', '"formatVersion":2'))
    with pytest.raises(StoreError, match="newer fedsilo"):
        store.models("skin")
    with pytest.raises(StoreError, match="volume failed"):
        keep(ModelStore(Folder(manifest)), "skin", "1")


def test_a_listing_cannot_send_fedctl_outside_its_folder(store):
    listed = keep(store, "skin", "1").model_dump()
    with pytest.raises(ValueError, match="files"):
        StoredModel.model_validate(listed | {"files": {"../.profile": ""}})
