"""What has both a page of HTML and a text for the terminal."""

import html
import os
from abc import ABC, abstractmethod

from alluvion import _files

_FIT = (
    "const page = this.contentDocument.documentElement;"
    "const fit = () => page.offsetHeight && (this.style.height = page.offsetHeight + 2 + 'px');"
    "new ResizeObserver(fit).observe(page)"
)


class Page(ABC):
    @property
    @abstractmethod
    def html(self) -> str:
        """One page, which needs no other file, no network and no script."""

    @abstractmethod
    def __str__(self) -> str: ...

    def __repr__(self) -> str:
        return str(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        _files.write(path, self.html)

    def _repr_html_(self) -> str:
        # A frame keeps the notebook's styles and the page's apart. IPython warns about a bare one.
        return (
            f'<div><iframe sandbox="allow-same-origin" style="width:100%;height:900px;border:0" '
            f'onload="{html.escape(_FIT)}" srcdoc="{html.escape(self.html)}"></iframe></div>'
        )
