import shutil
import subprocess
import sys

import pytest
from support.scripts import SCRIPTS

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or not shutil.which("g++"), reason="the simulator needs Linux and g++"
)


def tables(standin, *options):
    """Each table's rows by (boundary, kernel), and each row's cells by their heading."""
    command = [sys.executable, SCRIPTS / "cost_model.py", f"--models={standin}", *options]
    text = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    found = []
    for table in text.split("### ")[1:]:
        lines = [line for line in table.splitlines() if line.startswith("|")]
        header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
        found.append({(row[0], row[1]): dict(zip(header, row, strict=True)) for row in rows})
    return found


def number(cell):
    return float(cell.replace(",", ""))


def test_costs_per_window_are_those_worked_out_from_the_networks_shapes(standin):
    exact, fast = tables(standin, "--card=A100")
    resnet = [number(row["MFLOP"]) for key, row in exact.items() if key[0] == "resnet"]
    assert sum(resnet) == pytest.approx(45_300, rel=0.01)

    # The stem is bound by memory: it reads 998 x 80 floats, and writes 32 halves for each.
    stem, pixels = exact["resnet", "stem"], 998 * 80
    assert number(stem["MB"]) == pytest.approx(pixels * (4 + 2 * 32) / 1e6, rel=0.03)
    assert number(stem["Memory us"]) == pytest.approx(number(stem["MB"]) / 1.75, rel=0.07)

    # The products that the simulator counts are the useful ones, and those on the images' zeros.
    widest = max(exact, key=lambda key: key[0] == "resnet" and number(exact[key]["MFLOP"]))
    assert 1 < number(exact[widest]["Tensor us"]) / (number(exact[widest]["MFLOP"]) / 312) < 1.1
    for row in exact.values():
        units = [number(cell) for name, cell in row.items() if name.endswith(" us")]
        assert max(units) == number(row["Estimate us"])
    # In fast mode 64 windows share a trunk of 73 s.
    shared = number(fast[widest]["MFLOP"]) / number(exact[widest]["MFLOP"])
    assert shared == pytest.approx(73 / (64 * 10), rel=0.01)


def test_accesses_are_counted_for_the_kernel_that_made_them(standin):
    (rows,) = tables(standin, "--card=H100", "--accesses")
    # It reads a window's floats twice, in whole sectors.
    norms = rows["sincnet", "wave_norms"]
    assert number(norms["Global sectors"]) == pytest.approx(2 * 160_000 * 4 / 32, rel=0.01)
    assert number(norms["Sectors to ideal"]) == 1


def test_campplus_costs_a_quarter_of_the_resnet_for_each_second_that_it_embeds(standin, campplus):
    (rows,) = tables(standin, "--card=A100", "--mode=exact", f"--speaker-model={campplus}")
    operations = sum(number(row["MFLOP"]) for key, row in rows.items() if key[0].startswith("cam"))
    # The segment method embeds each second once, where community-1 embeds ten for a window.
    assert operations == pytest.approx(45_300 / 4 / 10, rel=0.25)
