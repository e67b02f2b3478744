"""A command for the worker, with the functions that write its inputs and load its outputs."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from lashape.diagnostics import Diagnostic
from LAShapeModelLib.state.patient_record import PatientRecord


@dataclass
class JobRequest:
    """One call of a `lashape` command.

    Attributes:
        command: The name of the function in `lashape`.
        scratch_directory: The job's temporary directory, deleted when the job ends.
        options: The command's keyword arguments.
        load_result: Returns the job's result, or `Steps` that do. It runs after the command has succeeded.
        input_steps: Steps that write the input files. They run before the command.
        display_names: What messages call each temporary path.
        patient: The patient that the result is for.
        summary: The command's description of its result, set before `load_result` runs.
    """

    command: str
    scratch_directory: Path
    options: dict[str, Any] = field(default_factory=dict)
    load_result: Callable[[], Any] = lambda: None
    input_steps: Iterable[None] = ()
    display_names: dict[Path, str] = field(default_factory=dict)
    patient: PatientRecord | None = None
    summary: str = ""

    @property
    def writes_user_files(self) -> bool:
        """Whether the output lies outside the scratch directory."""
        return not Path(self.options["output"]).is_relative_to(self.scratch_directory)

    def set_output(self, output: str | Path) -> None:
        """Set the option `output`, and make that path the job's result."""
        self.options["output"] = output
        self.load_result = lambda: Path(output)

    def replace_temporary_paths(self, text: str) -> str:
        """Replace each temporary path or file name in `text` with its display name."""
        for path in sorted(self.display_names, key=lambda path: -len(str(path))):
            text = text.replace(str(path), self.display_names[path])
            if path.suffix:
                text = text.replace(path.name, self.display_names[path])
        return text

    def decode_diagnostic(self, content: dict[str, Any]) -> Diagnostic:
        """Decode a diagnostic from the worker, with display names in place of temporary paths."""
        return self._apply_display_names(Diagnostic.from_dict(content))

    def _apply_display_names(self, diagnostic: Diagnostic) -> Diagnostic:
        parameters = {
            name: self.replace_temporary_paths(value) if isinstance(value, str) else value
            for name, value in diagnostic.parameters.items()
        }
        causes = tuple(map(self._apply_display_names, diagnostic.causes))
        source = self.replace_temporary_paths(diagnostic.source)
        return replace(diagnostic, parameters=parameters, source=source, causes=causes)
