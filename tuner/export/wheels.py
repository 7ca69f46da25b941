"""A wheel of the user's modules, in which the tuned functions run their compiled code."""

from __future__ import annotations

import base64
import csv
import hashlib
import io
import json
import re
import sys
import sysconfig
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import InvalidName, canonicalize_name
from packaging.version import InvalidVersion, Version

from tuner.export import libraries, modules, vendoring
from tuner.export.collecting import Tuned
from tuner.export.modules import ExportError
from tuner.runtime.identity import code_digest


@dataclass(frozen=True, slots=True)
class Distribution:
    """`name` and `version` are as a wheel's file has them."""

    name: str
    version: str

    @staticmethod
    def of(name: str, version: str) -> Distribution:
        try:
            return Distribution(
                canonicalize_name(name, validate=True).replace("-", "_"), str(Version(version))
            )
        except InvalidName:
            raise ExportError(f"--name {name!r}: use ASCII letters, digits and -") from None
        except InvalidVersion:
            raise ExportError(f"--version {version!r}: write it like 1.2.0") from None


@dataclass(frozen=True, slots=True)
class Wheel:
    filename: str
    content: bytes
    modules: list[str]
    requirements: list[str]
    unsure: list[str]
    """Packages that are imported only sometimes, or that are not installed here."""


def wheel(
    functions: Sequence[Tuned], scanned: Sequence[tuple[Path, Path]], named: Distribution
) -> Wheel:
    """`scanned` are all of the files, each with the folder that was named for it."""
    package = f"_{named.name}_runtime"
    own = modules.gathered(functions, scanned, package)
    compiled = _compiled(functions, package)
    files = own.files | vendoring.runtime_files(package)
    files |= {f"{package}/compiled/{name}": content for name, content in compiled.items()}
    others = {d for name in own.imports for d in modules.distributions().get(name, ())}
    requirements = ["numpy>=2", *sorted(others - {"numpy"})]
    unsure = sorted((own.optional - own.imports) | (own.imports - modules.distributions().keys()))
    # Functions are known by their bytecode, which differs between versions of Python.
    python = f"cp{sys.version_info.major}{sys.version_info.minor}"
    tag = f"{python}-none-{re.sub(r'[-.]', '_', sysconfig.get_platform())}"
    about = f"{named.name}-{named.version}.dist-info"
    files[f"{about}/METADATA"] = _fields(
        *("Metadata-Version: 2.1", f"Name: {named.name}", f"Version: {named.version}"),
        *(f"Requires-Dist: {one}" for one in requirements),
    )
    files[f"{about}/WHEEL"] = _fields(
        "Wheel-Version: 1.0", "Generator: kindred-tuner", "Root-Is-Purelib: false", f"Tag: {tag}"
    )
    importable = sorted({path.partition("/")[0].removesuffix(".py") for path in own.files})
    content = _archive(files, f"{about}/RECORD")
    return Wheel(
        f"{named.name}-{named.version}-{tag}.whl", content, importable, requirements, unsure
    )


def _compiled(functions: Sequence[Tuned], package: str) -> dict[str, bytes]:
    manifests = {
        f"{code}.{function.math}.{number:03}.json": vendoring.renamed(manifest, package)
        for function in functions
        for code, variants in function.variants.items()
        for number, manifest in enumerate(variants)
    }
    stretches = {f"{code_digest(f.code)}.{f.math}": f.stretches for f in functions}
    return {
        "contents.json": json.dumps({"needs": libraries.needs(), "stretches": stretches}).encode(),
        **{name: manifest.to_json().encode() for name, manifest in manifests.items()},
        **libraries.libraries([manifest.source for manifest in manifests.values()]),
    }


def _fields(*lines: str) -> bytes:
    return "".join(f"{line}\n" for line in lines).encode()


def _archive(files: Mapping[str, bytes], record: str) -> bytes:
    """The same files give the same bytes."""
    listing = io.StringIO()
    rows = csv.writer(listing, lineterminator="\n")
    for path, content in sorted(files.items()):
        digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).rstrip(b"=").decode()
        rows.writerow([path, f"sha256={digest}", len(content)])
    rows.writerow([record, "", ""])
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        for path, content in (*sorted(files.items()), (record, listing.getvalue().encode())):
            entry = zipfile.ZipInfo(path)
            entry.external_attr = 0o100644 << 16
            archive.writestr(entry, content, zipfile.ZIP_DEFLATED)
    return stream.getvalue()
