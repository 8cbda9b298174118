import pytest

import payload_ir.dialects  # noqa: F401 (some tests build ops without reading any)


@pytest.fixture(autouse=True, scope="session")
def _no_users_cache(tmp_path_factory):
    """Tests, and the processes that they start, never touch the user's own cache."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRANSFORM_SCRIPT_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("TRANSFORM_SCRIPT_CACHE_MIB", raising=False)
        yield
