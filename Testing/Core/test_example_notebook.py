import ast
import json

from support.paths import REPOSITORY_ROOT


def run_cell(source, namespace):
    """Run a cell as Jupyter does, and return the value of its final expression."""
    *statements, expression = ast.parse(source).body
    exec(compile(ast.Module(statements, []), "<cell>", "exec"), namespace)
    return eval(compile(ast.Expression(expression.value), "<cell>", "eval"), namespace)


def test_example_notebook_runs_and_its_results_display(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    notebook = json.loads((REPOSITORY_ROOT / "docs" / "examples" / "outcome_prediction.ipynb").read_text("utf-8"))
    namespace = {}
    for cell in notebook["cells"]:
        if cell["cell_type"] == "code":
            assert "<table" in run_cell("".join(cell["source"]), namespace)._repr_html_()
    for name in ("cohort", "covariates", "statistics", "training", "validation"):
        assert len(repr(namespace[name])) < 200
    for name in ("cohort", "training"):
        assert "data:image/png" in namespace[name]._repr_html_()
    assert "shape by recurrence" in namespace["statistics"]._repr_html_()
    no_recurrence_risk, recurrence_risk = namespace["validation"].risks
    assert no_recurrence_risk < recurrence_risk
