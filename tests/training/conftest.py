import pytest

from rs_caption.model import hub


@pytest.fixture(scope="module")
def own_cache(tmp_path_factory):
    """So that no checkpoint of an earlier run stands in for training. Downloads are still shared."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RS_CAPTION_MODELS", str(hub.DINOV2_SMALL.path.parent))
        patch.setenv("RS_CAPTION_CACHE", str(cache := tmp_path_factory.mktemp("cache")))
        yield cache
