"""The state that a scene saves, and how the panel renders diagnostics."""

import re

import slicer
from hypothesis import given
from hypothesis import strategies as st

from lashape.diagnostics import make_error
from support.assertions import raises_diagnostic


@given(st.lists(st.text("aA _(2)é/", min_size=1, max_size=5), max_size=6))
def test_patients_of_any_names_are_saved_to_different_files(host, logic, names):
    host.scene.Clear(0)
    patient_names = [logic.session.add_patient(name).name for name in names]
    file_names = {re.sub(r"[^\w ()-]", "", name, flags=re.ASCII).lower() for name in patient_names}
    assert len(file_names) == len(names)


def test_values_keep_their_types_in_a_saved_scene(host, logic, tmp_path):
    from LAShapeModelLib.state.provenance import Provenance
    from LAShapeModelLib.state.records import PlanLineRow, SegmentationClicks

    patient = logic.session.add_patient('Zoë "<b>" & 100%; a:b')
    patient.set_node("scan", host.scene.AddNewNodeByClass("vtkMRMLScalarVolumeNode"))
    clicks = patient.clicks = SegmentationClicks([1.5, 2, 3], inside=[[4, 5, 6]])
    lines = patient.plan_lines = [PlanLineRow("roof", 31.5, "it leaves the wall", make_error("a.b", "c").to_dict())]
    provenance = patient.plan_provenance = Provenance([1.0, 2.0], settings={"lines": ["box"]})
    assert host.scene.WriteToMRB(str(tmp_path / "scene.mrb"))
    host.scene.Clear(0)
    assert host.scene.ReadFromMRB(str(tmp_path / "scene.mrb"), False)
    (patient,) = logic.session.patients
    assert patient.name == 'Zoë "<b>" & 100%; a:b'
    assert (patient.clicks, patient.plan_lines, patient.plan_provenance) == (clicks, lines, provenance)


def test_stored_keys_are_unique(host):
    from LAShapeModelLib.state.parameter_node import StoredValue
    from LAShapeModelLib.state.patient_record import PatientRecord
    from LAShapeModelLib.state.session import Session

    for record_type in (PatientRecord, Session):
        keys = [value.key for value in vars(record_type).values() if isinstance(value, StoredValue)]
        assert len(set(keys)) == len(keys) > 10


def test_late_gadolinium_scan_of_another_patient_is_rejected(host, logic, demo):
    scan = slicer.modules.volumes.logic().AddArchetypeVolume(str(demo.folder / "scan" / "synthetic.nrrd"), "theirs", 0)
    logic.atrium.use(slicer.modules.models.logic().AddModel(str(demo.folder / "study" / "synthetic_01.vtp")), scan=scan)
    logic.atrium.use(demo.folder / "study" / "synthetic_02.vtp")
    with raises_diagnostic("scene.scan_of_another_patient", patient="theirs"):
        logic.patient.set_lge(scan)


def test_diagnostic_names_a_control_and_keeps_a_path_unchanged(host):
    from LAShapeModelLib.panel.messages import render_diagnostic

    diagnostic = make_error("a.b", "{path} is odd.", action="Use {option.trust_shapes} or {command.fit}.", path="a--b")
    assert render_diagnostic(diagnostic) == "a--b is odd. Use “Overrule” or “Measure”."


def test_every_option_label_is_an_option_and_a_control_of_the_panel(user):
    import qt

    from lashape.options import COMMANDS, get_declared_options
    from LAShapeModelLib.panel.messages import CONTROL_LABELS

    option_names = {name for options in COMMANDS.values() for name in get_declared_options(options)}
    assert CONTROL_LABELS.keys() - option_names == set()
    widgets = [
        child for kind in (qt.QLabel, qt.QPushButton, qt.QToolButton) for child in user.panel.widget.findChildren(kind)
    ]
    texts = {widget.text.removesuffix("…") for widget in widgets}
    texts |= {line_edit.placeholderText for line_edit in user.panel.widget.findChildren(qt.QLineEdit)}
    assert set(CONTROL_LABELS.values()) - texts == set()
