"""`lashape.register_cohort`: the registration and model of `build`, on shapes in memory."""

from lashape.anatomy.atrium import Atrium
from lashape.anatomy.ostia import Ostia
from lashape.cohort.members import CohortMember
from lashape.cohort.registered_cohort import RegisteredCohort, register_members
from lashape.cohort.registrar import Registrar
from lashape.defaults import MIN_SUBJECT_COUNT
from lashape.errors import InputError
from lashape.io.shapes import Shape
from lashape.options.build import CohortOptions
from lashape.options.declaration import command
from lashape.pipeline.cohort_settings import make_model_settings, make_subject_settings, resolve_reference_id
from lashape.pipeline.load_atrium import AtriumSource
from lashape.pipeline.subjects import SubjectSettings, make_member, resolve_subject_ids
from lashape.runtime.atomic import PathLike
from lashape.runtime.cache import ArrayCache
from lashape.runtime.workers import open_subject_executor
from lashape.statistics.covariates import Covariates


@command(CohortOptions)
def register_cohort(options: CohortOptions) -> RegisteredCohort:
    """Bring shapes into correspondence and build their model, exactly as `build` does, but without writing files.

    Every subject's surface stays in memory, at about 1 MB each. For thousands, use `build` and `Build.cohort`.
    """
    if not hasattr(options.shapes, "items"):
        template = "{option.shapes} must be a dictionary of shapes by subject ID, not a {type_name}."
        raise InputError("options.wrong_type", template, type_name=type(options.shapes).__name__)
    shapes = {str(subject_id): shape for subject_id, shape in options.shapes.items()}
    ids = list(shapes)
    if len(ids) < MIN_SUBJECT_COUNT:
        template = "A model needs at least {min_count} subjects, but there are {count}."
        raise InputError("study.too_few_subjects", template, min_count=MIN_SUBJECT_COUNT, count=len(ids))
    table = {} if options.table is None else options.table
    covariates = Covariates.from_columns(ids, table, options.test, options.adjust, options.reference_levels)
    settings = make_subject_settings(options, ids)
    reference = resolve_reference_id(options, ids)
    ostia_by_id = {
        resolve_subject_ids([str(name)], ids, "ostia").pop(): ostia for name, ostia in (options.ostia or {}).items()
    }

    with open_subject_executor(options.jobs, options.executor, None, options.progress) as executor:
        arguments = {name: (name, shapes[name], ostia_by_id.get(name), settings[name]) for name in ids}
        members = executor.map_subjects("Reading shapes and finding the veins", _make_member_in_memory, arguments)
        return register_members(
            Registrar(executor, ArrayCache()),
            list(members.values()),
            make_model_settings(options),
            covariates,
            reference=reference,
            name=options.cohort_name,
        )


def _make_member_in_memory(
    subject_id: str, shape: Shape | Atrium, ostia: PathLike | Ostia | None, settings: SubjectSettings
) -> CohortMember:
    if not isinstance(shape, Atrium):
        source = AtriumSource.from_shape(shape, settings.segments).with_ostia(ostia)
        return make_member(subject_id, source, settings, ArrayCache())
    if ostia is not None or settings.reflect:
        raise InputError(
            "cohort.atrium_already_labelled",
            "An Atrium is already labelled, so it cannot take ostia or be reflected.",
            action="Pass those options to {command.read_atrium} instead.",
        )
    stored = ArrayCache().get_or_compute(subject_id, shape.to_arrays)
    return CohortMember.from_stored_atrium(subject_id, stored, settings.model.method, settings.maps.thresholds)
