"""The demo's synthetic subjects pass the checks that real subjects get."""

from benchmarks.cohorts import read_csv_rows


def test_no_synthetic_subject_is_flagged(demo):
    assert {row["id"]: row["flag"] for row in read_csv_rows(demo.folder / "errors.csv") if row["flag"]} == {}
