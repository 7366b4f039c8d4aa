import pytest

from labkit.boards import jetson

R32 = "# R32 (release), REVISION: 7.1, GCID: 29689809, BOARD: t186ref, EABI: aarch64, DATE: Wed Feb  2\n"
R35 = "# R35 (release), REVISION: 3.1, GCID: 32790763, BOARD: t186ref, EABI: aarch64, DATE: Wed Mar 15\n"
R38 = "# R38 (release), REVISION: 2.0, GCID: 41844464, BOARD: generic, EABI: aarch64, DATE: Fri Aug 22\n"
DPKG = """\
Package: nvidia-l4t-core-extra
Version: 1.0

Package: nvidia-l4t-core
Status: install ok installed
Version: 36.4.3-20250107174145
"""


def detect(root, compatible=None, release=None, dpkg=None):
    files = {
        "proc/device-tree/compatible": compatible and compatible.replace(" ", "\0") + "\0",
        "etc/nv_tegra_release": release,
        "var/lib/dpkg/status": dpkg,
    }
    for name, text in files.items():
        if text:
            (root / name).parent.mkdir(parents=True)
            (root / name).write_text(text)
    return jetson.detect(root)


@pytest.mark.parametrize(
    ("compatible", "release", "board", "description"),
    [
        ("nvidia,jetson-tk1 nvidia,tegra124", None, "tk1", "Jetson TK1"),
        ("nvidia,p3449-0000+p3448-0000 nvidia,tegra210", R32, "nano", "Jetson Nano, JetPack 4 (L4T 32.7)"),
        ("nvidia,quill nvidia,tegra186", R32, "tx2", "Jetson TX2, JetPack 4 (L4T 32.7)"),
        ("nvidia,p3668-0000 nvidia,tegra194", R35, "xavier-nx", "Jetson Xavier NX, JetPack 5 (L4T 35.3)"),
        ("nvidia,p3768-0000+p3767-0005 nvidia,tegra234", None, "orin-nano", "Jetson Orin Nano"),
        ("nvidia,p3768-0000+p3767-0001 nvidia,tegra234", None, "orin-nano", "Jetson Orin NX"),
        ("nvidia,p3834-0008 nvidia,tegra264", R38, "thor", "Jetson AGX Thor, JetPack 7 (L4T 38.2)"),
        (None, R35, None, "Jetson, JetPack 5 (L4T 35.3)"),  # a container hides the device tree
    ],
)
def test_board_and_jetpack(tmp_path, compatible, release, board, description):
    found = detect(tmp_path, compatible, release)
    assert (found.board, str(found)) == (board, description)


def test_the_package_list_stands_in_for_the_release_file(tmp_path):
    assert detect(tmp_path, "nvidia,p3701-0005 nvidia,tegra234", dpkg=DPKG).l4t == (36, 4)


@pytest.mark.parametrize("compatible", [None, "raspberrypi,5-model-b brcm,bcm2712"])
def test_other_machines_are_not_jetsons(tmp_path, compatible):
    assert detect(tmp_path, compatible) is None
