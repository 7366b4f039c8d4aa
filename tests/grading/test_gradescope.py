import json
import subprocess
import zipfile

from click.testing import CliRunner

from labkit.cli.main import main
from labkit.grading import gradescope


def test_the_autograder_grades_a_submission(tmp_path, notebook, solved):
    outcome = CliRunner().invoke(main, ["autograder", "--lab", "2", "--out", str(tmp_path / "a.zip")])
    assert "9 points" in outcome.output
    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        archive.extractall(tmp_path / "source")
        assert "labkit/grading/reports/templates/page.html" in archive.namelist()
        for script in ("setup.sh", "run_autograder"):
            assert archive.getinfo(script).external_attr >> 16 & 0o111
            subprocess.run(["bash", "-n", tmp_path / "source" / script], check=True)
    required = (tmp_path / "source/requirements.txt").read_text()
    assert all(name in required for name in ("numba-cuda[cu13]", "nbval", "msgspec", "jinja2", "pyyaml"))

    def results_for(content):
        (tmp_path / "submission").mkdir(exist_ok=True)
        (tmp_path / "submission/lab.ipynb").write_bytes(content)
        gradescope.run(tmp_path)
        return json.loads((tmp_path / "results/results.json").read_text())

    wrong = [cell.replace("a[i + 1] - a[i]", "a[i + 2]  # <script>") for cell in solved]
    results = results_for(notebook(wrong))
    assert (results["score"], [test["score"] for test in results["tests"]]) == (7, [1, 0, 3, 3])
    assert "&lt;script&gt;" in results["tests"][1]["output"]
    assert "is empty" in results_for(b"")["output"]


def test_the_autograder_leaves_an_exercise_out(tmp_path, notebook, solved):
    arguments = ["autograder", "--lab", "2", "--without", "02.clip", "--out", str(tmp_path / "a.zip")]
    assert "6 points" in CliRunner().invoke(main, arguments).output
    with zipfile.ZipFile(tmp_path / "a.zip") as archive:
        archive.extract("lab.json", tmp_path / "source")
    (tmp_path / "submission").mkdir()
    (tmp_path / "submission/lab.ipynb").write_bytes(notebook(solved))
    gradescope.run(tmp_path)
    assert json.loads((tmp_path / "results/results.json").read_text())["output"] == "6 of 6 points."
