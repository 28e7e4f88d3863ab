"""Downloading weights, from a hub that the tests serve themselves."""

import shutil
from types import SimpleNamespace

import pytest

from shiftboss.errors import Unavailable
from shiftboss_ops.embedded.local_model import download_weights
from tests.support.model_hub import REPO, model_hub


@pytest.fixture
def hub(monkeypatch):
    with model_hub() as hub:
        monkeypatch.setenv("HF_ENDPOINT", hub.url)
        yield hub


def test_only_the_needed_files_are_fetched_and_the_size_is_told(hub, tmp_path, capsys):
    download_weights(REPO, tmp_path)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {
        name: hub.files[name] for name in ("config.json", "model.safetensors")
    }
    said = capsys.readouterr()
    assert f"Fetching {REPO} (2 MB)" in said.err
    assert said.out == ""


@pytest.mark.parametrize(("ranges", "resumed_at"), [(True, 1_000_000), (False, 0)])
def test_interrupted_download_is_finished_by_the_next_try(hub, tmp_path, ranges, resumed_at):
    hub.cut_after, hub.ranges = 1_000_000, ranges
    with pytest.raises(Unavailable, match="goes on where it stopped"):
        download_weights(REPO, tmp_path)
    hub.cut_after = None
    download_weights(REPO, tmp_path)
    assert (tmp_path / "model.safetensors").read_bytes() == hub.files["model.safetensors"]
    assert hub.sent[-1] == ("model.safetensors", resumed_at)


def test_damaged_weights_are_not_kept(hub, tmp_path):
    (tmp_path / "model.safetensors").write_bytes(b"the start of some other file")
    with pytest.raises(Unavailable, match="arrived damaged"):
        download_weights(REPO, tmp_path)
    assert not (tmp_path / "model.safetensors").exists()


def test_small_disk_is_reported_before_anything_is_fetched(hub, tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=5_000_000))
    with pytest.raises(Unavailable, match=r"takes 8 MB of disk .* has 5 MB"):
        download_weights(REPO, tmp_path, room_factor=4)
    assert hub.sent == []


def test_unknown_model_is_reported_with_the_hubs_answer(hub, tmp_path):
    with pytest.raises(Unavailable, match=r"nobody/nothing.*404"):
        download_weights("nobody/nothing", tmp_path)


def test_model_without_safetensors_is_refused(hub, tmp_path):
    del hub.files["model.safetensors"]
    with pytest.raises(Unavailable, match="lists no safetensors"):
        download_weights(REPO, tmp_path)
