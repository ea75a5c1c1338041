"""DM Control's four models, stock (variant A) and with another body (variant B).

B is an edit of the installed XML, compiled again, so that masses and inertias follow.
"""

from importlib.metadata import distribution
from pathlib import Path
from xml.etree import ElementTree

Edits = dict[str, dict[str, str]]
"""New attributes, by the path of their element."""

_BOTH: dict[str, Edits] = {"cartpole": {".//camera[@name='fixed']": {"pos": "0 -3.8 1"}}}
_VARIANT_B: dict[str, Edits] = {
    "cartpole": {
        ".//default[@class='pole']/geom": {"fromto": "0 0 0 0 0 0.8", "mass": "0.07"},
        ".//geom[@name='cart']": {"size": "0.25 0.15 0.1", "mass": "0.2"},
    },
    "walker": {
        path.format(side): attributes
        for side in ("left", "right")
        for path, attributes in {
            ".//geom[@name='{}_thigh']": {"pos": "0 0 -0.325", "size": "0.05 0.325"},
            ".//body[@name='{}_leg']": {"pos": "0 0 -0.8"},
            ".//joint[@name='{}_knee']": {"pos": "0 0 0.15"},
            ".//geom[@name='{}_leg']": {"size": "0.04 0.15"},
            ".//body[@name='{}_foot']": {"pos": "0.06 0 -0.15"},
        }.items()
    },
    "finger": {
        ".//geom[@name='proximal']": {"fromto": "0 0 0 0 0 -0.1"},
        ".//body[@name='distal']": {"pos": "0 0 -0.11"},
        ".//geom[@name='distal']": {"fromto": "0 0 0 0 0 -0.23"},
        ".//geom[@name='fingertip']": {"fromto": "0 0 -0.2 0 0 -0.231"},
    },
    "hopper": {
        ".//geom[@name='thigh']": {"fromto": "0 0 0 0 0 -0.28", "mass": "1.43"},
        ".//body[@name='calf']": {"pos": "0 0 -0.28"},
        ".//geom[@name='calf']": {"fromto": "0 0 0 0 0 -0.37", "mass": "1.22"},
        ".//body[@name='foot']": {"pos": "0 0 -0.37"},
    },
}
DOMAINS = tuple(_VARIANT_B)


def suite_model(domain: str, variant: str) -> tuple[str, dict[str, bytes]]:
    """The XML of variant "A" or "B", and the files that it includes. It is seen by camera 0."""
    suite = Path(str(distribution("dm_control").locate_file("dm_control/suite")))
    root = ElementTree.parse(suite / f"{domain}.xml").getroot()
    edits = _BOTH.get(domain, {}) | (_VARIANT_B[domain] if variant == "B" else {})
    for path, attributes in edits.items():
        (element,) = root.findall(path)
        element.attrib.update(attributes)
    assets = {f"./common/{file.name}": file.read_bytes() for file in suite.glob("common/*.xml")}
    return ElementTree.tostring(root, encoding="unicode"), assets
