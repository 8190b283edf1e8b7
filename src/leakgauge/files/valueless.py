"""Find the cells of a workbook that hold an error, or a formula with no saved value.

calamine gives them as empty, so that whole rows of them would vanish.
"""

import io
import posixpath
import re
import zipfile
from xml.etree import ElementTree
from xml.parsers import expat

Place = tuple[int, int]
"""A row from 1, and a column from 0."""

_ERROR_OR_FORMULA = re.compile(rb"""\bt\s*=\s*["']e["']|<(?:\w+:)?f[\s>/]""")
_REFERENCE = re.compile(r"([A-Z]{1,3})(\d{1,10})")


def valueless_cells(data: bytes, sheet: str) -> list[Place]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        parts = {name.lower().replace("\\", "/"): name for name in archive.namelist()}
        book, links = (
            ElementTree.fromstring(archive.read(parts[name]))
            for name in ("xl/workbook.xml", "xl/_rels/workbook.xml.rels")
        )
        entries = {entry.get("name"): entry.attrib for entry in book.iterfind(".//{*}sheet")}
        link = {key.rpartition("}")[2]: value for key, value in entries[sheet].items()}["id"]
        target = {each.get("Id"): each.get("Target", "") for each in links}[link]
        xml = archive.read(parts["xl/" + posixpath.normpath(target).lower().rpartition("xl/")[2]])
    if not _ERROR_OR_FORMULA.search(xml):
        return []
    scan = _Scan(xml)
    # XlsxWriter saves 0 for every formula, and asks the spreadsheet to compute them on opening.
    is_stale = any(c.get("fullCalcOnLoad") in ("1", "true") for c in book.iterfind("{*}calcPr"))
    return sorted(scan.valueless + (scan.zeros if is_stale and not scan.has_results else []))


def column_number(letters: str) -> int:
    number = 0
    for letter in letters:
        number = 26 * number + ord(letter) - ord("A") + 1
    return number


class _Scan:
    """One pass over a sheet. `zeros` are the formulas saved as 0; `has_results`, any others."""

    def __init__(self, xml: bytes) -> None:
        self.valueless: list[Place] = []
        self.zeros: list[Place] = []
        self.has_results = False
        self._row, self._column = 0, -1
        self._type, self._within = "", ""
        self._texts: dict[str, str] = {}
        parser = expat.ParserCreate()
        parser.buffer_text = True
        parser.StartElementHandler, parser.EndElementHandler = self._start, self._end
        parser.CharacterDataHandler = self._text
        parser.Parse(xml, True)

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        self._within = tag.rpartition(":")[2]
        if self._within == "row":
            self._row, self._column = int(attributes.get("r", self._row + 1)), -1
        elif self._within == "c":
            self._column, self._type, self._texts = self._column + 1, attributes.get("t", ""), {}
            if reference := _REFERENCE.fullmatch(attributes.get("r", "")):
                self._row, self._column = int(reference[2]), column_number(reference[1]) - 1
        else:
            self._texts[self._within] = ""

    def _text(self, text: str) -> None:
        if self._within == "v" and text.strip():
            self._texts["v"] = text.strip()

    def _end(self, tag: str) -> None:
        if tag.rpartition(":")[2] != "c":
            return
        place, value = (self._row, self._column), self._texts.get("v")
        is_text = "is" in self._texts or (self._type == "str" and value is not None)
        if self._type == "e" or ("f" in self._texts and not value and not is_text):
            self.valueless.append(place)
        elif "f" in self._texts and value == "0":
            self.zeros.append(place)
        elif "f" in self._texts:
            self.has_results = True
