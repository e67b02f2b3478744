"""Point lists, ostia and tables of catheter points."""

import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lashape import InputError
from lashape.anatomy.ostia import PLACED, PROPOSED, SNAPPED, Landmark, Ostia
from lashape.anatomy.parts import VEINS
from lashape.diagnostics import make_warning
from lashape.io.markups import read_markups
from lashape.io.ostia import read_ostia, write_ostia
from lashape.io.point_values import read_declared_frame, read_point_values
from lashape.io.vein_labels import parse_opening_name
from support.assertions import raises_diagnostic

FCSV_HEADER = (
    "# Markups fiducial file version = 4.8\n# CoordinateSystem = {}\n# columns = "
    "id,x,y,z,ow,ox,oy,oz,vis,sel,lock,label,desc,associatedNodeID\n"
)
RSPV = [1.5, -2.0, 3.0]


def make_markups_json(points, frame="LPS"):
    return json.dumps({"markups": [{"type": "Fiducial", "coordinateSystem": frame, "controlPoints": points}]})


def write_file(path, text):
    path.write_text(text, "utf-8")
    return path


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "a.mrk.json",
            make_markups_json(
                [
                    {"label": "F-1", "position": [0, 0, 0]},
                    {"label": "rspv ", "position": RSPV},
                    {"label": "LIPV", "positionStatus": "undefined"},
                ]
            ),
        ),
        ("a.MRK.JSON", "\ufeff" + make_markups_json([{"label": "Right Superior", "position": [-1.5, 2, 3]}], "RAS")),
        ("a.fcsv", FCSV_HEADER.format(0) + "p,-1.5,2,3,0,0,0,1,1,1,0,RUPV,,\n"),
        (
            "a.fcsv",
            FCSV_HEADER.format("LPS") + "p,1.5,-2,3,0,0,0,1,1,1,0,RSPV,,,2,0\nq,0,0,0,0,0,0,1,1,1,0,LIPV,,,0,0\n",
        ),
        ("a.fcsv", "# columns = label,x,y,z,sel,vis\nRSPV,-1.5,2,3,1,1\n"),
        ("a.csv", "label,x,y,z\nRSPV-1,1.5,-2,3\nRSPV distal,9,9,9\nfossa,0,0,0\n"),
        ("a.csv", "label,r,a,s,defined\nRSPV,-1.5,2,3,1\nLIPV,0,0,0,0\n"),
        ("a.csv", "\ufeffMy ostia;;;\n\nName;X (mm);Y (mm);Z (mm)\r\n;;;\r\nRSPV;1,5;-2;3\r\n"),
    ],
)
def test_every_ostia_format_gives_the_same_point(tmp_path, name, text):
    assert {
        name: point.tolist()
        for name, point in read_ostia(write_file(tmp_path / name, text)).get_user_positions().items()
    } == {"RSPV": RSPV}


@pytest.mark.parametrize(
    ("name", "text", "code"),
    [
        (
            "a.mrk.json",
            make_markups_json([{"label": "RSPV", "position": RSPV}, {"label": "RUPV", "position": RSPV}]),
            "ostia.duplicate_name",
        ),
        ("a.mrk.json", make_markups_json([{"label": "F-1", "position": RSPV}]), "ostia.no_vein_labels"),
        ("a.mrk.json", make_markups_json([{"label": "RSPV", "position": [np.nan, 0, 0]}]), "markups.non_finite_points"),
        ("a.mrk.json", make_markups_json([{"label": "RSPV", "position": RSPV}])[:60], "file.corrupt"),
        ("a.csv", "label,x,y,z\nRSPV,1,5,-2,3\n", "table.too_many_cells"),
        (
            "a.mrk.json",
            make_markups_json([{"label": "RSPV", "position": RSPV, "positionStatus": "placed"}]),
            "file.corrupt",
        ),
        ("a.fcsv", "", "file.wrong_type"),
        ("a.csv", "label,x,y,z\nRSPV,1,2,3\nleft PV,4,5,6\n", "ostia.ambiguous_label"),
        ("a.csv", "label,x,y,z\nRSPV,1,2,3\nLIPV or so,4,5,6\n", "ostia.ambiguous_label"),
        ("a.csv", "u,v,w\n1,2,3\n", "table.unknown_axes"),
        ("a.csv", "# z,y,x\n1,2,3\n", "table.unknown_axes"),
        ("a.csv", "label,x,y,z\nRSPV,1,two,3\n", "table.invalid_coordinate"),
    ],
)
def test_invalid_ostia_are_rejected_with_their_cause(tmp_path, name, text, code):
    with raises_diagnostic(code, match=name):
        read_ostia(write_file(tmp_path / name, text))


@given(st.text(max_size=200), st.sampled_from(["a.mrk.json", "a.fcsv", "a.csv"]))
def test_any_text_gives_points_or_an_error_that_names_the_file(tmp_path, text, name):
    path = write_file(tmp_path / name, text)
    try:
        outcomes = {markup.positions.shape[1] for markup in read_markups(path)}
    except InputError as error:
        outcomes = {error.diagnostic.source}
    assert outcomes <= {3, str(path)}


LANDMARKS = st.builds(
    Landmark, st.tuples(*[st.floats(-900, 900)] * 3).map(np.array), st.sampled_from([PROPOSED, SNAPPED, PLACED])
)


@given(st.dictionaries(st.sampled_from(VEINS), LANDMARKS, min_size=1), st.booleans())
def test_ostia_round_trip_with_their_provenance(tmp_path, landmarks, reviewed):
    diagnostics = (make_warning("anatomy.example", "The {vein} is narrow.", vein="LIPV"),)
    absent = frozenset(VEINS) - set(landmarks)
    write_ostia(tmp_path / "a.mrk.json", Ostia(landmarks, absent, reviewed, diagnostics=diagnostics))
    loaded = read_ostia(tmp_path / "a.mrk.json")
    assert (loaded.absent, loaded.reviewed, loaded.diagnostics) == (absent, reviewed, diagnostics)
    for name, landmark in landmarks.items():
        assert loaded.marks[name].source == landmark.source
        assert np.allclose(loaded.marks[name].position, landmark.position, atol=1e-4)


def test_proposal_moved_in_another_program_counts_as_placed(tmp_path):
    write_ostia(path := tmp_path / "a.mrk.json", Ostia({"RSPV": Landmark(np.array(RSPV), PROPOSED)}))
    assert read_ostia(path).has_only_proposals
    content = json.loads(path.read_text())
    content["markups"][0]["controlPoints"][0]["position"][0] += 1
    assert read_ostia(write_file(path, json.dumps(content))).marks["RSPV"].source == PLACED


@pytest.mark.parametrize(
    ("label", "name"),
    [
        ("Left Inferior PV", "LIPV"),
        ("LLPV", "LIPV"),
        ("l_s_p_v", "LSPV"),
        ("right middle vein", "RMPV"),
        ("LIPV-1", "LIPV"),
        ("ostium LSPV", "LSPV"),
        ("PV_right_inf_centre", "RIPV"),
        ("superior left pulmonary vein", "LSPV"),
        ("RSPV distal", None),
        ("MV-2", None),
        ("LA", None),
        ("L1", None),
    ],
)
def test_label_variants_give_the_standard_name(label, name):
    assert parse_opening_name(label) == name


def test_point_lists_saved_by_slicer_are_read(data):
    for path in [*data.glob("slicer_files/*.fcsv"), *data.glob("slicer_files/*.mrk.json")]:
        assert len(read_markups(path)[0].positions) >= 2
    assert read_markups(data / "slicer_files" / "v4.4_coord0.fcsv")[0].positions[0].tolist() == [-43.3769, -23.1343, 0]


@pytest.mark.parametrize(
    ("text", "frame"),
    [
        ("1.5,-2,3\n", None),
        ("My catheter points\n1.5;-2;3\n", None),
        ("# z y x lat\n3 -2 1.5 7\n", None),
        ("pos_z,pos_y,pos_x\n3,-2,1.5\n", None),
        ("normal_x,normal_y,normal_z,PosX,PosY,PosZ\n0,0,1,1.5,-2,3\n", None),
        ("X (cm);Y (cm);Z (cm)\n0,15;-0,2;0,3\n", None),
        ("n,x,y,z\n1,1.5,−2,3\nTotal,1.5,-2,3\n", None),
        ("Points:0,Points:1,Points:2\n1.5,-2,3\n", None),
        ("Right,Anterior,Superior\n-1.5,2,3\n", "ras"),
        ("x_RAS,y_RAS,z_RAS\n-1.5,2,3\n", "ras"),
        ("Inferior [mm],Left [mm],Anterior [mm]\n-3,1.5,2\n", "lps"),
    ],
)
def test_column_names_determine_axes_and_units(tmp_path, text, frame):
    path = write_file(tmp_path / "a.csv", text)
    assert read_markups(path)[0].positions.round(9).tolist() == [RSPV]
    assert read_declared_frame(path) == frame


def test_measurement_columns_are_read_without_identifiers(tmp_path):
    text = (
        "k;Point ID;x;y;z;Bipolar (mV);LAT;MRN;who;when;wall\n"
        "1;17;1;2;3;0,5;-20;4471;880;20260101;roof\n"
        "2;40;4;5;6;;-10000;4471;880;20260102;roof\n"
        "3;12;7;8;9;1,25;35;4471;880;20260104;floor\n"
    )
    points, values = read_point_values(write_file(tmp_path / "a.csv", text))
    assert points[1].tolist() == [4, 5, 6]
    assert list(values) == ["Bipolar (mV)", "LAT"]
    assert np.array_equal(list(values.values()), [[0.5, np.nan, 1.25], [-20, np.nan, 35]], equal_nan=True)


def test_ensite_table_gives_the_utilized_points_on_the_surface(tmp_path):
    preamble = "".join(f"Setting {number} : value\n" for number in range(200))
    text = (
        "Freeze Grp #,roving x,roving y,roving z,surface x,surface y,surface z,utilized,P-P,P-P Valid,\n"
        "4,1,2,4,1,2,3,1,0.4,1,\n"
        "9,0,0,0,invalid,invalid,invalid,0,invalid,0,\n"
        "11,4,5,8,4,5,6,1,1.25,1,\n"
        "12,7,8,7,7,8,9,0,0.02,1,\n"
        "EOF\n"
    )
    points, values = read_point_values(write_file(tmp_path / "Map_PP_bi.csv", preamble + text))
    assert points.tolist() == [[1, 2, 3], [4, 5, 6]]
    assert {name: array.tolist() for name, array in values.items()} == {"P-P": [0.4, 1.25]}


def test_points_are_read_from_a_workbook(tmp_path):
    workbook = pytest.importorskip("openpyxl").Workbook()
    workbook.active.append(["label", "x", "y", "z", "peak2peak"])
    workbook.active.append(["RSPV", *RSPV, 1.125])
    workbook.save(tmp_path / "a.xlsx")
    assert read_ostia(tmp_path / "a.xlsx").marks["RSPV"].position.tolist() == RSPV
    assert read_point_values(tmp_path / "a.xlsx")[1]["peak2peak"].tolist() == [1.125]
