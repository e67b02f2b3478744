"""Registration of a cohort, from its members to its model."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

from lashape.anatomy.measurements import compute_cohort_norms
from lashape.cohort.cohort import Cohort, stack_values_by_name
from lashape.cohort.members import CohortMember, select_reference, sort_by_typicality
from lashape.cohort.method_quality import MethodQuality, compute_method_quality
from lashape.cohort.registrar import CorrespondenceCallback, Registrar, RegistrationRecord, load_centred_shapes
from lashape.cohort.registration_errors import RegistrationErrors
from lashape.cohort.screening import screen_subjects
from lashape.diagnostics import Diagnostic, make_warning
from lashape.geometry.mesh import Mesh
from lashape.maps.model_segments import add_wall_segments
from lashape.model.atrial_model import AtrialModel
from lashape.model.procrustes import align_shapes_in_place
from lashape.model.settings import ModelSettings
from lashape.registration.correspondence import Correspondence
from lashape.runtime.cache import get_library_versions
from lashape.statistics.covariates import Covariates


@dataclass(frozen=True, eq=False, repr=False)
class RegisteredCohort(Cohort):
    """A `Cohort` with each subject's correspondence and errors.

    Attributes:
        reference: The ID of the subject that initialised the template, or None if the atlas did.
        members: Each subject's anatomy and measurements, by ID.
        errors: Each subject's registration errors, by ID.
    """

    reference: str | None
    members: Mapping[str, CohortMember]
    errors: Mapping[str, RegistrationErrors]
    _records: Mapping[str, RegistrationRecord]

    @cached_property
    def diagnostics(self) -> dict[str, tuple[Diagnostic, ...]]:
        """Every reason to review each subject, by ID: registration errors, anatomy, outliers and repeat scans."""
        screening = screen_subjects(self)
        return {
            subject_id: (
                *self.errors[subject_id].diagnostics,
                *member.diagnostics,
                *_describe_uncertain_veins(member),
                *screening[subject_id],
            )
            for subject_id, member in self.members.items()
        }

    def correspondence(self, subject: str) -> Correspondence:
        """Load the correspondence of the subject with this ID, in that subject's own frame."""
        arrays = self._records[subject].stored.load()
        return Correspondence.from_arrays(self.model.template.atrium, self.members[subject].load_atrium(), arrays)

    def get_registered_surface(self, subject_id: str) -> Mesh:
        """Return `correspondence(subject_id).wall` without loading the subject's atrium."""
        return self.model.template.atrium.wall.with_points(self._records[subject_id].stored.load_array("points"))

    def compute_quality(self, registrar: Registrar) -> dict[str, MethodQuality]:
        """Compute the quality of the model's method and of its baseline, by name. `registrar` runs the baseline."""
        ranked_members = sort_by_typicality(list(self.members.values()))
        reference = self.members[self.reference] if self.reference else None
        return compute_method_quality(
            registrar, ranked_members, self._records, reference, self.model.settings, self.patients_by_id
        )


def register_members(
    registrar: Registrar,
    members: Sequence[CohortMember],
    settings: ModelSettings,
    covariates: Covariates,
    *,
    reference: str | None = None,
    name: str | None = None,
    synthetic: bool = False,
    make_result_callback: Callable[[AtrialModel], CorrespondenceCallback] | None = None,
) -> RegisteredCohort:
    """Build a template, register every member to it, and compute their model.

    Args:
        registrar: Runs the registrations.
        members: The subjects.
        settings: The model's settings.
        covariates: The subjects' covariates, in the order of `members`.
        reference: The ID of the subject that initialises the template. By default it is the most typical.
        name: A description of the cohort, for the reports of later fits.
        synthetic: Whether the subjects were sampled from the atlas.
        make_result_callback: Given the model without modes, returns the callback for each correspondence.
    """
    ranked_members = sort_by_typicality(members)
    reference_member = select_reference(ranked_members, settings.method, reference)
    template = registrar.build_template(reference_member, ranked_members, settings)
    model = add_wall_segments(AtrialModel.from_template(template, settings))
    callback = make_result_callback(model) if make_result_callback else None
    records = registrar.register("Registering", members, template, settings, callback=callback)

    registrar.workers.progress("Building the model", 0, 1)
    shapes = load_centred_shapes(records)
    if settings.removes_pose:
        align_shapes_in_place(shapes, settings.remove_size)
    noun = "synthetic subjects" if synthetic else "subjects"
    info = {
        "libraries": get_library_versions(),
        "cohort": name or f"{len(members)} {noun} of the study that this model was built from",
        "subjects": len(members),
        "synthetic": synthetic,
        "norms": compute_cohort_norms([member.measurements for member in members]),
    }
    model = model.compute_modes(shapes, info)
    registrar.workers.progress("Building the model", 1, 1)

    ids = tuple(member.id for member in members)
    records_by_id = dict(zip(ids, records, strict=True))
    return RegisteredCohort(
        ids=ids,
        model=model,
        shapes=shapes,
        maps=stack_values_by_name([record.maps for record in records]),
        measurements=stack_values_by_name([member.measurements for member in members]),
        covariates=covariates,
        reference=reference_member.id if reference_member else None,
        members=dict(zip(ids, members, strict=True)),
        errors={subject_id: record.errors for subject_id, record in records_by_id.items() if record.errors},
        _records=records_by_id,
    )


def _describe_uncertain_veins(member: CohortMember) -> list[Diagnostic]:
    """Return a warning for the uncertain veins that are not already a parameter of the atrium's diagnostics."""
    parameters = [value for diagnostic in member.diagnostics for value in diagnostic.parameters.values()]
    names = [name for value in parameters for name in (value if isinstance(value, list) else [value])]
    veins = [vein for vein in member.unsure if vein not in names]
    template = "Detected with low confidence: {veins}."
    return [make_warning("cohort.uncertain_veins", template, veins=veins)] if veins else []
