import ast
from collections import Counter

from speakrs_py._base.storage import PACKAGE


def test_no_two_classes_share_a_name():
    """The drop-ins' names are pyannote's and WhisperX's."""
    names = Counter(
        node.name.lstrip("_")
        for path in PACKAGE.rglob("*.py")
        if path.parent.name != "compat"
        for node in ast.walk(ast.parse(path.read_bytes()))
        if isinstance(node, ast.ClassDef)
    )
    assert names["Pipeline"] == 1
    assert [name for name, count in names.items() if count > 1] == []
