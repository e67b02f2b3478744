"""The `report` command: write the HTML report of a finished build or plan."""

from pathlib import Path

from lashape.commands.plan import rewrite_plan_report
from lashape.options.declaration import command
from lashape.options.report import ReportOptions
from lashape.reports.report_files import list_report_files, require_report_packages
from lashape.storage import plan_directory
from lashape.storage.build_directory import SUMMARY_FILE, Build, get_build_output, write_summary
from lashape.storage.file_names import REPORT_FILE


@command(ReportOptions)
def report(options: ReportOptions) -> Path:
    """Write report.html in the directory of a finished build or plan, and return its path."""
    require_report_packages()
    directory = Path(options.output)
    if (directory / plan_directory.SUMMARY).is_file() and not (directory / SUMMARY_FILE).is_file():
        return rewrite_plan_report(directory, options.progress, options.case_label)

    from lashape.reports.build_report import write_build_report

    Build(directory)  # Raises before the transaction creates a state directory in what may be no build.
    outdated_files = list_report_files(directory)
    with get_build_output(directory).open_transaction(options.progress, replaces=outdated_files) as draft:
        build = Build(directory)
        write_build_report(build, options.progress, draft)
        write_summary(draft, build.record, outdated_files)
    return directory / REPORT_FILE
