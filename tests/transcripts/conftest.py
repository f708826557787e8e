import json

import pytest


@pytest.fixture
def saved(tmp_path):
    def save(content):
        if not isinstance(content, str | bytes):
            content = json.dumps(content, ensure_ascii=False)
        if isinstance(content, str):
            content = content.encode(errors="surrogateescape")
        (tmp_path / "words").write_bytes(content)
        return tmp_path / "words"

    return save
