"""The build's rules about files. tests/deploy/test_built.py runs whole builds."""

import pytest

from driplet.cli.scaffold import write_files
from driplet.local.bundle.files import (
    BuildFailed,
    fit,
    imported_by,
    open_to_lambda,
    require_no_shadows,
)
from driplet.local.bundle.packages import Target
from tests.deploy.template import ROOT

MB = 1_000_000


@pytest.fixture
def function(tmp_path):
    sizes = {
        "layer/a.py": 2,
        "function/big/a.py": 3,
        "function/big/inner/__pycache__/a.pyc": 2,
        "function/small/__pycache__/a.pyc": 1,
    }
    write_files(tmp_path, {name: bytes(size * MB) for name, size in sizes.items()})
    return tmp_path / "function"


@pytest.mark.parametrize(("limit", "dropped"), [(8, []), (7, ["big"]), (5, ["big", "small"])])
def test_only_as_much_bytecode_is_dropped_as_must_be(function, limit, dropped):
    assert fit(function, function.with_name("layer"), set(), limit * MB) == dropped
    assert len(list(function.rglob("*.pyc"))) == 2 - len(dropped)


def test_a_package_that_the_bot_imports_keeps_its_bytecode_longest(function, tmp_path):
    write_files(tmp_path, {"own/bot.py": b"def later():\n    from big.inner import a\n"})
    imported = imported_by(tmp_path / "own")
    assert fit(function, function.with_name("layer"), imported, 7 * MB) == ["small"]


def test_what_cannot_fit_names_its_largest_packages(function):
    with pytest.raises(BuildFailed, match=r"come to 5 MB.*room for 4.*big 3 MB"):
        fit(function, function.with_name("layer"), set(), 4 * MB)


def test_lambdas_user_can_read_every_file_and_run_the_script(tmp_path):
    write_files(tmp_path, {"chat.sh": b"#!/bin/sh\r\nexec x\r\n", "data/a.txt": b"a\r\n", "x": b""})
    modes = {"chat.sh": 0o600, "data": 0o700, "data/a.txt": 0o640, "x": 0o750}
    for name, mode in modes.items():
        (tmp_path / name).chmod(mode)
    open_to_lambda(tmp_path)
    assert [(tmp_path / n).stat().st_mode & 0o777 for n in modes] == [0o755, 0o755, 0o644, 0o755]
    assert (tmp_path / "chat.sh").read_bytes() == b"#!/bin/sh\nexec x\n"
    assert (tmp_path / "data/a.txt").read_bytes() == b"a\r\n"


@pytest.mark.parametrize("name", ["calendar.py", "email/__init__.py", "httpx.py"])
def test_a_module_that_would_hide_another_on_lambda_is_refused(tmp_path, name):
    write_files(tmp_path, {"layer/httpx/__init__.py": b"", "functions/html/page.html": b""})
    require_no_shadows(tmp_path / "functions", tmp_path / "layer")
    write_files(tmp_path / "functions", {name: b""})
    with pytest.raises(BuildFailed, match=name[:5]):
        require_no_shadows(tmp_path / "functions", tmp_path / "layer")


def test_the_build_is_for_the_templates_python_and_architecture(tmp_path):
    assert Target.of_template(ROOT) == Target("3.14", "aarch64-manylinux_2_34")
    text = (ROOT / "template.yaml").read_text().replace("[arm64]", "\n      - x86_64")
    (tmp_path / "template.yaml").write_text(text.replace("python3.14", "python3.15"))
    assert Target.of_template(tmp_path) == Target("3.15", "x86_64-manylinux_2_34")
