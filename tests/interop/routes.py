"""The routes of the pages, read from the routers' source, so that a test can tell what it has missed."""

import re
from functools import cache
from pathlib import Path
from urllib.parse import urlsplit

SOURCE = Path(__file__).parents[2] / "src"
ROUTE = re.compile(
    r'(?:^\s*\(|\.route\()\s*("[^"]+"|[\w:]+),\s*(?:&\[.*?\],\s*)?((?:get|post)\(.*)', re.MULTILINE
)


def constant(name, router):
    """The text of a path's constant, such as `signup::PATH`."""
    *module, name = name.split("::")
    files = [router.with_name(f"{module[-1]}.rs")] if module else [router, *SOURCE.glob("mail/*.rs")]
    [path] = re.findall(rf'const {name}: &str = "(.+)";', "".join(file.read_text() for file in files))
    return path


@cache
def declared(method):
    paths = set()
    for router in (SOURCE / "web/console/mod.rs", SOURCE / "web/portal/mod.rs"):
        source, call = router.read_text(), re.compile(rf"\b{method}\(")
        found = [path for path, handlers in ROUTE.findall(source) if call.search(handlers)]
        assert method == "get" or len(found) == len(call.findall(source)), f"cannot read a route of {router}"
        paths |= {path.strip('"') if path.startswith('"') else constant(path, router) for path in found}
    return paths


def forms():
    return declared("post")


def pages():
    """Without downloads, and addresses that only redirect."""
    return {
        path for path in declared("get") if path.count("/") > 1 and not path.endswith((".csv", "{*rest}"))
    }


def of(url):
    """The route that answers `url`, or its path if none does."""
    path, known = urlsplit(url).path, forms() | pages()
    matches = (route for route in known if re.fullmatch(route.replace("{id}", "[^/]+"), path))
    return path if path in known else next(matches, path)
