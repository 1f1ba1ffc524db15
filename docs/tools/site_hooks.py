"""MkDocs hooks. The pages link to files outside docs/, so those are copied into the site."""

import re
from pathlib import Path
from typing import Any

from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[2]
LINK = re.compile(r"(?<=\]\()(?!\w+:|#)[^)#]+")


def place_in_site(path: Path) -> str:
    name = path.resolve().relative_to(ROOT).as_posix()
    return "index.md" if name == "README.md" else name.removeprefix("docs/")


def on_files(files: Files, config: Any) -> Files:
    readmes = list(ROOT.glob("*.md"))
    pages = [*readmes, *(ROOT / "docs").rglob("*.md")]
    linked = (page.parent / to for page in pages for to in LINK.findall(page.read_text("utf-8")))
    for path in (*readmes, *linked):
        if path.is_file() and not files.get_file_from_path(place_in_site(path)):
            files.append(File.generated(config, place_in_site(path), abs_src_path=str(path)))
    return files


def on_page_markdown(markdown: str, page: Any, **_: Any) -> str:
    folder, up = Path(page.file.abs_src_path).parent, "../" * page.file.src_uri.count("/")
    return LINK.sub(lambda link: up + place_in_site(folder / link[0]), markdown)
