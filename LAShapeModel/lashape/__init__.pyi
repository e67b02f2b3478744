# The public names and their modules. Editors and mypy read this file, and so does __init__.py.

from lashape.ablation.lesion_plan import Plan as Plan
from lashape.ablation.lines import Line as Line
from lashape.anatomy.atrium import Atrium as Atrium
from lashape.anatomy.ostia import Landmark as Landmark
from lashape.anatomy.ostia import Ostia as Ostia
from lashape.cohort.cohort import Cohort as Cohort
from lashape.cohort.comparison import Outcomes as Outcomes
from lashape.cohort.comparison import compare as compare
from lashape.cohort.findings import Statistics as Statistics
from lashape.cohort.registered_cohort import RegisteredCohort as RegisteredCohort
from lashape.commands.build import build as build
from lashape.commands.carm import carm as carm
from lashape.commands.demo import demo as demo
from lashape.commands.export import export as export
from lashape.commands.fit import fit as fit
from lashape.commands.landmarks import Proposals as Proposals
from lashape.commands.landmarks import landmarks as landmarks
from lashape.commands.plan import plan as plan
from lashape.commands.read_atrium import read_atrium as read_atrium
from lashape.commands.register_cohort import register_cohort as register_cohort
from lashape.commands.report import report as report
from lashape.commands.segment import segment as segment
from lashape.commands.stats import stats as stats
from lashape.diagnostics import Diagnostic as Diagnostic
from lashape.diagnostics import Severity as Severity
from lashape.errors import BadSubjects as BadSubjects
from lashape.errors import Cancelled as Cancelled
from lashape.errors import Doubt as Doubt
from lashape.errors import InputError as InputError
from lashape.errors import WorkerError as WorkerError
from lashape.geometry.mesh import Mesh as Mesh
from lashape.model.atrial_model import AtrialModel as AtrialModel
from lashape.model.atrial_model import load_model as load_model
from lashape.model.patient_fit import Fit as Fit
from lashape.model.shape_model import ShapeModel as ShapeModel
from lashape.registration.correspondence import Correspondence as Correspondence
from lashape.registration.cpd.coherent_point_drift import CoherentPointDrift as CoherentPointDrift
from lashape.statistics.agreement import compute_agreement as compute_agreement
from lashape.statistics.covariates import Covariates as Covariates
from lashape.statistics.permutation import permuted_regression as permuted_regression
from lashape.storage.build_directory import Build as Build
from lashape.storage.plan_directory import load_plan as load_plan
from lashape.storage.plan_directory import save_plan as save_plan
from lashape.storage.statistics_files import SavedStatistics as SavedStatistics

__version__: str
