"""Everything that the panel does, for the Python console and batch scripts. No widget is needed.

Arguments are nodes or paths, and points are RAS. Each command runs in the worker process and returns its result, or
with `wait=False` returns the running `Job`. Other keywords are those of the function of the same name in `lashape`.
Modules that need scipy or SimpleITK are imported on first use, so that Slicer starts without them.
"""

import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import slicer

from lashape.defaults import ATLAS
from lashape.errors import Cancelled, InputError, WorkerError
from LAShapeModelLib.jobs.job import Job
from LAShapeModelLib.jobs.request import JobRequest
from LAShapeModelLib.jobs.worker_process import get_worker
from LAShapeModelLib.scene import visibility
from LAShapeModelLib.scene.scene_import import observe_scene_imports
from LAShapeModelLib.state.preconditions import NO_ATRIUM, NO_BUILD
from LAShapeModelLib.state.session import Session
from LAShapeModelLib.steps import Steps, run_to_completion

if TYPE_CHECKING:
    from LAShapeModelLib.controllers.atrium_controller import AtriumController
    from LAShapeModelLib.controllers.build_controller import BuildController
    from LAShapeModelLib.controllers.patient_controller import PatientController
    from LAShapeModelLib.controllers.study_controller import StudyController

PathLike = str | Path

# Enough for a group comparison, and few enough to build in seconds.
SAMPLE_SUBJECT_COUNT = 8


class LAShapeModelLogic:
    """The module's logic for one scene, by default Slicer's.

    Attributes:
        session: The state that the scene saves.
        job: The last job that this logic started.
    """

    def __init__(self, scene: Any = None) -> None:
        self.session = Session(scene or slicer.mrmlScene)
        self.job: Job | None = None
        observe_scene_imports(self.session.scene)

    @cached_property
    def atrium(self) -> "AtriumController":
        """The current patient's shape, mesh and ostia."""
        from LAShapeModelLib.controllers.atrium_controller import AtriumController

        return AtriumController(self.session)

    @cached_property
    def patient(self) -> "PatientController":
        """The current patient's fit and plan."""
        from LAShapeModelLib.controllers.patient_controller import PatientController

        return PatientController(self.session)

    @cached_property
    def study(self) -> "StudyController":
        """The open study."""
        from LAShapeModelLib.controllers.study_controller import StudyController

        return StudyController(self.session)

    @cached_property
    def results(self) -> "BuildController":
        """The open build."""
        from LAShapeModelLib.controllers.build_controller import BuildController

        return BuildController(self.session)

    @property
    def is_busy(self) -> bool:
        """Whether a job of any logic is running."""
        return Job.current is not None

    @property
    def patients(self) -> list[str]:
        """The names of the patients in the scene."""
        return [patient.name for patient in self.session.patients]

    def choose(self, patient: Any) -> None:
        """Make a patient current, given their name, their scan, or any of their nodes."""
        session = self.session
        if isinstance(patient, str):
            record = next((record for record in session.patients if record.name == patient), None)
        elif patient.IsA("vtkMRMLScalarVolumeNode") and not patient.IsA("vtkMRMLLabelMapVolumeNode"):
            record = session.get_or_create_scan_patient(patient)
        else:
            record = session.find_owner(patient)
        if record is None:
            raise InputError(
                "scene.unknown_patient",
                "There is no such patient in the scene.",
                action="Choose from {choices}.",
                choices=self.patients,
            )
        visibility.show_patient(session, record)
        if record.shape:
            with suppress(InputError):  # Surface points and empty segmentations have no mesh to show.
                self.atrium.show(centre_slices=True)

    def open_images(self, path: PathLike, segments: Sequence[str] = (), series: str | None = None) -> str:
        """Load DICOM data, an image file or a directory of masks as a new, current patient. Returns their name.

        A SEG or RTSTRUCT beside a DICOM scan becomes the patient's outline. `segments` and `series` resolve ambiguity.
        """
        return run_to_completion(self.open_images_in_steps(path, segments, series)).name

    def open_images_in_steps(
        self, path: PathLike, segments: Sequence[str] = (), series: str | None = None
    ) -> Steps[Any]:
        """As `open_images`, without blocking the event loop."""
        from LAShapeModelLib.controllers.image_import import import_images_in_steps

        return import_images_in_steps(self.session, Path(path).absolute(), segments, series)

    def segment(
        self,
        image: Any,
        seed: Any = None,
        *,
        inside: Sequence[Any] = (),
        outside: Sequence[Any] = (),
        into: Any = None,
        wait: bool = True,
        **options: Any,
    ) -> Any:
        """Segment a volume, whose patient becomes current. Returns the segmentation node, new or `into`.

        Without a `seed`, the whole image is searched. With `inside` or `outside` points and the patient's own
        segmentation as `into`, manual edits are preserved.
        """
        from LAShapeModelLib.controllers.patient_requests import make_clicks, prepare_segment

        clicks = make_clicks(seed, inside, outside)
        return self._run(
            "segment", options, wait, lambda request: prepare_segment(self.session, request, image, clicks, into)
        )

    def landmarks(self, shape: Any = None, output: PathLike | None = None, *, wait: bool = True, **options: Any) -> Any:
        """Detect the ostia of `shape`, whose patient becomes current, or of the current atrium. Returns its `Ostia`.

        With `output`, write the file, or the files for a directory of shapes, and return that path instead.
        """
        from LAShapeModelLib.controllers.patient_requests import prepare_landmarks
        from LAShapeModelLib.mrml.shapes import write_source

        def prepare(request: JobRequest) -> None:
            if output is None:
                if shape is not None:
                    self.atrium.use(shape)
                prepare_landmarks(self.session, request, self.study)
            elif source := shape or self.atrium.shape:
                request.options["shape"] = write_source(source, request.scratch_directory / "shape")
                request.set_output(output)
            else:
                raise InputError.from_diagnostic(NO_ATRIUM)

        return self._run("landmarks", options, wait, prepare)

    def fit(self, shape: Any = None, output: PathLike | None = None, *, wait: bool = True, **options: Any) -> Any:
        """Fit a model to a shape or a list of surface points, by default the current atrium. Returns the model node."""
        from LAShapeModelLib.controllers.patient_requests import prepare_fit

        options = {"report": False, **options, "output": output}
        return self._run("fit", options, wait, lambda request: prepare_fit(self.session, request, shape))

    def plan(
        self, shape: Any = None, output: PathLike | None = None, *, show: bool = True, wait: bool = True, **options: Any
    ) -> Any:
        """Plan on a shape, by default the current atrium with its ostia. Returns the curve nodes by name.

        The thresholds default to the patient's. With `show=False`, the views stay as they are.
        """
        from LAShapeModelLib.controllers.patient_requests import prepare_plan

        options = {"report": False, **options, "output": output}
        return self._run("plan", options, wait, lambda request: prepare_plan(self.session, request, shape, show))

    def update_plan_maps(self, *, wait: bool = True) -> Any:
        """Measure the plan's fibrosis in the patient's present late-gadolinium scan. The curves are kept."""
        from LAShapeModelLib.controllers.patient_requests import prepare_plan_maps

        return self._run("plan", {}, wait, lambda request: prepare_plan_maps(self.session, request))

    def carm(self, output: PathLike, plan: PathLike | None = None, *, wait: bool = True, **options: Any) -> Any:
        """Write the C-arm view of a plan's directory, by default of the plan in the scene. `translation` is LPS."""

        def prepare(request: JobRequest) -> None:
            request.options["plan"] = plan or self._write_scene_plan(request)
            request.set_output(output)
            if request.patient and request.patient.is_shape_trusted:
                request.options["trust_shapes"] = True

        return self._run("carm", options, wait, prepare)

    def export_plan(self, format: str, output: PathLike, *, wait: bool = True, **options: Any) -> Any:
        """Write the plan in the scene, with its edits, for another program. Returns the path written."""

        def prepare(request: JobRequest) -> None:
            request.options |= {"model": self._write_scene_plan(request), "format": format}
            request.set_output(output)

        return self._run("export", options, wait, prepare)

    def build(self, study: Any = None, output: PathLike | None = None, *, wait: bool = True, **options: Any) -> Any:
        """Build a model, and show its worst subject. Returns the `Build`.

        Args:
            study: A directory, by default the open study, whose files are first updated with any edits in the scene;
                or a list of shape nodes; or a mapping from ID to a shape node or to a shape and a point list.
            output: By default the directory `results` in the study.
            wait: Whether to block until the build has finished.
            options: Those of `lashape.build`.
        """
        from LAShapeModelLib.controllers.cohort_requests import write_node_study

        study = study or self.study.directory
        if not study or (output is None and not isinstance(study, PathLike)):
            raise InputError("scene.no_build_input", "Give a study directory, or nodes and an output directory.")
        directory = Path(output or Path(study, "results"))

        def prepare(request: JobRequest) -> None:
            if isinstance(study, PathLike) and Path(study).absolute() == self.study.directory:
                self.study.save_outlines()
            source = study if isinstance(study, PathLike) else write_node_study(request, study)
            request.options |= {"study": source, "output": directory}
            request.load_result = lambda: self.results.open(directory)

        return self._run("build", {"report": False, **options}, wait, prepare)

    def demo(self, output: PathLike, *, wait: bool = True, **options: Any) -> Any:
        """Write the synthetic study under `output` and open it. Build it too, unless `study_only`."""

        def load_demo() -> Any:
            self.study.open(Path(output, "study"))
            return self.study.directory if options.get("study_only") else self.results.open(output)

        return self._run_on_files("demo", {"report": False, **options, "output": output}, wait, load_demo)

    def load_sample(self, *, wait: bool = True) -> Any:
        """Write a synthetic scan and study to Slicer's temporary directory, and open both. Returns the volume node."""
        from LAShapeModelLib.controllers.sample import load_sample_scan

        directory = Path(slicer.app.temporaryPath, "LAShapeModel sample")

        def load_sample() -> Any:
            self.study.open(directory / "study")
            return load_sample_scan(self.session, directory).volume

        options = {"output": directory, "subjects": SAMPLE_SUBJECT_COUNT, "study_only": True, "scan": True}
        return self._run_on_files("demo", options, wait, load_sample)

    def stats(self, output: PathLike | None = None, *, wait: bool = True, **options: Any) -> Any:
        """Test a build, by default the open one, and show its first comparison. Returns its `SavedStatistics`."""
        directory = self._get_build_directory(output).absolute()

        def load_statistics() -> Any:
            if directory != Path(self.session.build_directory):
                self.results.open(directory)
            self.results.show_comparison(1)
            return self.results.statistics

        return self._run_on_files("stats", {"report": False, **options, "output": directory}, wait, load_statistics)

    def train(
        self, build: PathLike | None = None, output: PathLike | None = None, *, wait: bool = True, **options: Any
    ) -> Any:
        """Train an outcome predictor on a build, by default the open one. Returns `output`, the directory written."""
        return self._run_prediction("train", {**options, "build": self._get_build_directory(build)}, output, wait)

    def predict(self, study: PathLike, output: PathLike, *, wait: bool = True, **options: Any) -> Any:
        """Apply `predictor`, the directory that `train` wrote, to a study directory. Returns `output`."""
        return self._run_prediction("predict", {**options, "study": study}, output, wait)

    def scar_change(
        self, before: PathLike, after: PathLike, output: PathLike, *, wait: bool = True, **options: Any
    ) -> Any:
        """Compare the scar in the directories of two fits of one patient. Returns `output`."""
        options = {"report": False, **options, "before": before, "after": after, "output": output}
        return self._run_on_files("scar_change", options, wait, lambda: Path(output))

    def report(self, output: PathLike | None = None, *, wait: bool = True, **options: Any) -> Any:
        """Write report.html for a build, by default the open one, or for a saved plan. Needs matplotlib and jinja2."""
        directory = self._get_build_directory(output)
        return self._run_on_files("report", {**options, "output": directory}, wait, lambda: directory / "report.html")

    def export(self, model: Any, format: str, output: PathLike, *, wait: bool = True, **options: Any) -> Any:
        """Export `model`: a path, a shape node, or None for the open build or else the atlas. Returns the path."""
        from LAShapeModelLib.mrml.shapes import write_source

        def prepare(request: JobRequest) -> None:
            source = model or self.session.build_directory or ATLAS
            if not isinstance(source, PathLike):
                source = write_source(model, request.scratch_directory / "shape")
                request.display_names[source] = model.GetName()
            request.options |= {"model": source, "format": format}
            request.set_output(output)

        return self._run("export", options, wait, prepare)

    def _get_build_directory(self, directory: PathLike | None) -> Path:
        if not (directory or self.session.build_directory):
            raise InputError.from_diagnostic(NO_BUILD)
        return Path(directory or self.session.build_directory)

    def _write_scene_plan(self, request: JobRequest) -> Path:
        directory = request.scratch_directory / "plan"
        self.patient.save_plan(directory)
        request.patient = self.session.patient
        request.display_names[directory] = f"The plan of {self.patient.name}"
        return directory

    def _run_prediction(self, command: str, options: dict[str, Any], output: PathLike | None, wait: bool) -> Any:
        if output is None:
            raise InputError("scene.no_output", "Give the directory to write as {option.output}.")

        def record_directory() -> Path:
            self.session.prediction_directory = str(Path(output).absolute())
            return Path(output)

        return self._run_on_files(command, {"report": False, **options, "output": output}, wait, record_directory)

    def _run_on_files(self, command: str, options: dict[str, Any], wait: bool, load_result: Callable[[], Any]) -> Any:
        def prepare(request: JobRequest) -> None:
            request.load_result = load_result

        return self._run(command, options, wait, prepare)

    def _run(self, command: str, options: dict[str, Any], wait: bool, prepare: Callable[[JobRequest], None]) -> Any:
        """Start a job whose request `prepare` completes. If that raises, any patient data written is deleted."""
        while Job.current and Job.current.is_automatic:
            with suppress(InputError, WorkerError, Cancelled):  # The panel reports how its own job ended.
                Job.current.wait()
        if Job.current is not None:
            raise InputError("scene.busy", "Another job is still running.", action="Wait for it, or cancel it.")
        request = JobRequest(command, get_worker().create_job_directory(), dict(options))
        try:
            prepare(request)
            job = self.job = Job(request, self.session.scene, self.session.notify_listeners)
        except Exception:
            shutil.rmtree(request.scratch_directory, ignore_errors=True)
            raise
        job.start()
        self.session.notify_listeners()
        return job.wait() if wait else job
