"""The names of the files that several commands write."""

REPORT_FILE = "report.html"
SCORES_FILE = "scores.csv"
