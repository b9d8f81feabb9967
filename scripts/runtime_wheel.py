"""Writes fastvote-runtime beside a wheel of fastvote: the same files, requiring only NumPy."""

import re
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory


def main(wheel: Path) -> None:
    tool = [sys.executable, "-m", "wheel"]
    with TemporaryDirectory() as directory:
        subprocess.run([*tool, "unpack", "--dest", directory, wheel], check=True)
        (info,) = Path(directory).glob("*/*.dist-info")
        head, body = (info / "METADATA").read_text("utf-8").split("\n\n", 1)
        head = re.sub(r"\n(Provides-Extra: |Requires-Dist: (?!numpy\b)).*", "", head)
        head = head.replace("\nName: fastvote\n", "\nName: fastvote-runtime\n")
        (info / "METADATA").write_text(f"{head}\n\n{body}", "utf-8")
        info.rename(info.with_name(info.name.replace("fastvote", "fastvote_runtime")))
        subprocess.run([*tool, "pack", "--dest-dir", wheel.parent, info.parent], check=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
