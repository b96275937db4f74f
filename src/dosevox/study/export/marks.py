"""Tell exported files from others by a mark inside them, which any program drops on saving."""

from collections.abc import Iterator
from pathlib import Path

from dosevox.io.outputs import FolderOutput, files_below

MARK, PICTURE = "dosevox export", "regions.png"
_COMMENT = f"{MARK}\0".encode()
# In a gzip file (RFC 1952), a flag in the fourth byte announces a comment after the tenth.
_FLAGS, _HAS_COMMENT, _HEADER = 3, 0x10, 10


def mark_images(folder: Path) -> None:
    for path in folder.rglob("*.nii.gz"):
        content = bytearray(path.read_bytes())
        if not content[_FLAGS]:
            content[_FLAGS], content[_HEADER:_HEADER] = _HAS_COMMENT, _COMMENT
            path.write_bytes(content)


def _exported(folder: Path) -> Iterator[str]:
    for name in files_below(folder):
        if name.endswith((".nii.gz", "/regions.dcm", f"/{PICTURE}")) and name.count("/") <= 1:
            with (folder / name).open("rb") as stream:
                head = stream.read(4096)
            is_our_dicom = head[128:132] == b"DICM" and b"dosevox" in head
            is_our_picture = f"tEXtSoftware\0{MARK}".encode() in head
            if is_our_dicom or is_our_picture or head[_HEADER:].startswith(_COMMENT):
                yield name


def _earlier(folder: Path) -> list[str]:
    """A structure set that was copied in among a patient's own files makes no export of them."""
    own = list(_exported(folder))
    others = {Path(name).parent for name in set(files_below(folder)) - set(own)}
    return [name for name in own if not (name.endswith(".dcm") and Path(name).parent in others)]


EXPORTED = FolderOutput("export", _earlier, others="added")
