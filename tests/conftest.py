from pathlib import Path

import pytest

from rs_caption.model import hub

SHARED = Path(__file__).resolve().parents[2] / "shared"


@pytest.fixture(scope="session")
def shared_data():
    if not (SHARED / "data").is_dir():
        pytest.skip("needs the real imagery in ../shared/data")
    return SHARED / "data"


@pytest.fixture(scope="module")
def own_cache(tmp_path_factory):
    """So that no checkpoint of an earlier run stands in for training. Downloads are still shared."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RS_CAPTION_MODELS", str(hub.DINOV2_SMALL.path.parent))
        patch.setenv("RS_CAPTION_CACHE", str(cache := tmp_path_factory.mktemp("cache")))
        yield cache
