import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())


def test_every_package_is_installed():
    listed = PROJECT["tool"]["setuptools"]
    found = {
        ".".join([name, *path.parent.relative_to(ROOT / folder).parts])
        for name, folder in listed["package-dir"].items()
        for path in (ROOT / folder).rglob("__init__.py")
    }
    assert found == set(listed["packages"])


def test_all_brings_every_optional_part():
    extras = PROJECT["project"]["optional-dependencies"]
    (requirement,) = extras["all"]
    brought = requirement.removeprefix("kindred-tuner[").removesuffix("]").split(",")
    assert set(brought) == extras.keys() - {"all", "dev"}
